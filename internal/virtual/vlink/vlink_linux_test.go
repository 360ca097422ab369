package vlink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
	"github.com/cordon-run/cordon/internal/virtual/vfs"
)

// A system is the tree, or the kernel's.
type system struct {
	open     func(name string, flag int) (file, error)
	stat     func(name string, follow bool) (fs.FileInfo, error)
	list     func(name string) ([]string, error)
	mkdir    func(string, fs.FileMode) error
	chmod    func(string, fs.FileMode) error
	remove   func(string) error
	rename   func(string, string) error
	symlink  func(string, string) error
	readlink func(string) (string, error)
}

type file interface {
	io.ReadWriteSeeker
	io.Closer
	Truncate(int64) error
}

func names[T interface{ Name() string }](entries []T, err error) (all []string, _ error) {
	for _, e := range entries {
		all = append(all, e.Name())
	}
	return all, err
}

var kernel = system{
	func(name string, flag int) (file, error) { return os.OpenFile(name, flag, 0o666) },
	func(name string, follow bool) (fs.FileInfo, error) {
		if follow {
			return os.Stat(name)
		}
		return os.Lstat(name)
	},
	func(name string) ([]string, error) { return names(os.ReadDir(name)) },
	os.Mkdir, os.Chmod, os.Remove, syscall.Rename, os.Symlink, os.Readlink,
}

func tree(v View) system {
	return system{
		func(name string, flag int) (file, error) { return v.Open(name, flag, 0o666) },
		func(name string, follow bool) (fs.FileInfo, error) { return v.Stat(name, follow) },
		func(name string) ([]string, error) { return names(v.ReadDir(name)) },
		v.Mkdir, v.Chmod, v.Remove, v.Rename, v.Symlink, v.Readlink,
	}
}

type call struct {
	Op, Name, Other, Text string
	Flag                  int
	Offset                int64
}

var calls = rapid.Custom(func(t *rapid.T) call {
	name := rapid.SampledFrom([]string{"a", "a", "b", "b", "c", "a/a", "a/b", "b/a", "b/b", "a/a/a", "a/b/c"})
	return call{
		Op:   rapid.SampledFrom(strings.Fields("mkdir mkdir write write rename rename remove link read list stat lstat readlink truncate chmod")).Draw(t, "op"),
		Name: name.Draw(t, "name"), Other: name.Draw(t, "other"), Text: rapid.StringN(0, 4, -1).Draw(t, "text"), Offset: rapid.Int64Range(0, 6).Draw(t, "offset"),
		Flag: rapid.SampledFrom([]int{os.O_CREATE, os.O_CREATE | os.O_TRUNC, os.O_CREATE | os.O_APPEND, os.O_CREATE | os.O_EXCL, 0}).Draw(t, "flag"),
	}
})

func (s system) do(dir string, c call) (any, error) {
	name := dir + "/" + c.Name
	switch c.Op {
	case "mkdir":
		return nil, s.mkdir(name, 0o777)
	case "rename":
		return nil, s.rename(name, dir+"/"+c.Other)
	case "remove":
		return nil, s.remove(name)
	case "link":
		return nil, s.symlink(c.Other, name)
	case "chmod":
		return nil, s.chmod(name, 0o755)
	case "list":
		return s.list(name)
	case "readlink":
		return s.readlink(name)
	case "stat", "lstat":
		info, err := s.stat(name, c.Op == "stat")
		if err != nil || info.IsDir() {
			return nil, err
		}
		return fmt.Sprint(info.Mode(), info.Size()), nil
	}
	flag := os.O_RDWR | c.Flag
	if c.Op == "read" {
		flag = os.O_RDONLY
	}
	f, err := s.open(name, flag)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err = f.Seek(c.Offset, io.SeekStart); c.Op == "write" {
		_, err = f.Write([]byte(c.Text))
	} else if c.Op == "truncate" {
		err = f.Truncate(c.Offset / 2)
	}
	rest, readErr := io.ReadAll(f)
	return string(rest), errors.Join(err, readErr)
}

func TestTheTreeIsLikeAFolderAndLeavesTheHostTheSame(t *testing.T) {
	home := fixture.New(t)
	defer syscall.Umask(syscall.Umask(0o022))
	folders, err := filetree.Folders("virtual", home.Policy(), nil)
	fixture.Must(t, err)
	property.Check(t, func(rt *rapid.T) {
		for _, dir := range []string{home.Workspace, home.Out} {
			fixture.Must(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)))
		}
		for _, c := range rapid.SliceOfN(calls, 15, 40).Draw(rt, "before") {
			_, _ = kernel.do(home.Workspace, c)
			_, _ = kernel.do(home.Out, c)
		}
		scan := func(dir string) []filetree.Entry {
			entries, err := filetree.Folder{Path: dir, Source: dir}.Scan(t.Context())
			fixture.Must(t, err)
			return entries
		}
		before := scan(home.Workspace)
		alive, end := context.WithCancel(t.Context())
		defer end()
		files := vfs.New(alive, vfs.Config{Folders: folders, Reserve: func(int64) bool { return true }})
		view, hangUp := link(t, files)
		defer hangUp()
		for _, c := range rapid.SliceOfN(calls, 20, 60).Draw(rt, "during") {
			want, wantErr := kernel.do(home.Out, c)
			got, gotErr := tree(view).do(home.Workspace, c)
			// A rename can be wrong in several ways at once.
			if (gotErr == nil) != (wantErr == nil) || c.Op != "rename" && !errors.Is(errno(gotErr), errno(wantErr)) || !reflect.DeepEqual(got, want) {
				rt.Fatalf("%+v: got %v and %v, want %v and %v", c, got, gotErr, want, wantErr)
			}
		}
		if now := scan(home.Workspace); !reflect.DeepEqual(now, before) {
			rt.Fatalf("the host changed early, to %v", now)
		}
		hangUp()
		end()
		var result cordon.Result
		err := files.Finish(&result)
		if got, want := scan(home.Workspace), scan(home.Out); err != nil || result.Restricted || len(result.Conflicts) > 0 || !reflect.DeepEqual(got, want) {
			rt.Fatalf("got %v with %+v and %v, want %v", got, result, err, want)
		}
	})
}

func errno(err error) error {
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number
	}
	return err
}

// link serves files to a client in this process. hangUp returns once all that was sent is done.
func link(t *testing.T, files *vfs.FS) (view View, hangUp func()) {
	t.Helper()
	requests, toServer := io.Pipe()
	replies, toClient := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer toClient.Close()
		if server, err := NewServer(requests, toClient); err == nil {
			_ = server.Serve(Job{Dir: "/"}, Host{Files: files, Exceeded: func(limit cordon.Limit) { t.Error(limit) }})
		}
	}()
	_, _ = io.WriteString(toServer, "what another package prints\nas it starts")
	return View{Client: NewClient(replies, toServer, func() {})}, func() {
		_ = toServer.Close()
		<-done
	}
}

// Reads go ahead and writes do not wait, and neither may show.
func TestOpenFilesSeeEachOthersChanges(t *testing.T) {
	home := fixture.New(t)
	folders, err := filetree.Folders("virtual", home.Policy(), nil)
	fixture.Must(t, err)
	sizes := rapid.SampledFrom([]int{0, 1, 7, readAhead, readAhead + 1, maxData + 1})
	property.Check(t, func(rt *rapid.T) {
		view, hangUp := link(t, vfs.New(t.Context(), vfs.Config{Folders: folders, Reserve: func(int64) bool { return true }}))
		defer hangUp()
		var pairs [][2]file
		for _, flag := range []int{os.O_RDWR | os.O_CREATE | os.O_TRUNC, os.O_RDONLY, os.O_RDWR | os.O_APPEND} {
			want, wantErr := kernel.open(home.Out+"/f", flag)
			got, gotErr := tree(view).open("/tmp/f", flag)
			fixture.Must(t, errors.Join(wantErr, gotErr))
			defer want.Close()
			pairs = append(pairs, [2]file{want, got})
		}
		for step := range 20 {
			pair := pairs[rapid.IntRange(0, 2).Draw(rt, "file")]
			op := rapid.SampledFrom([]string{"read", "read", "write", "seek", "truncate"}).Draw(rt, "op")
			size := sizes.Draw(rt, "size")
			if use(pair[0], op, size, byte(step)) != use(pair[1], op, size, byte(step)) {
				rt.Fatalf("%s of %d differs", op, size)
			}
		}
	})
}

func use(f file, op string, size int, fill byte) string {
	switch op {
	case "write":
		n, _ := f.Write(bytes.Repeat([]byte{fill}, size))
		// Where an append leaves the offset is found when that is next needed.
		offset, _ := f.Seek(0, io.SeekCurrent)
		return fmt.Sprint(n, offset)
	case "seek":
		return fmt.Sprint(f.Seek(int64(size), io.SeekStart))
	case "truncate":
		return fmt.Sprint(f.Truncate(int64(size)) == nil)
	}
	data := make([]byte, size)
	n, err := f.Read(data)
	return fmt.Sprint(string(data[:n]), err)
}
