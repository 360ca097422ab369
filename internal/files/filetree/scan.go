package filetree

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon"
)

var errTooLarge = errors.New("it has more than 100,000 names or 1 GiB")

// ErrChanged means that content is not what its entry says.
var ErrChanged = errors.New("it is not what was hashed")

// Descend opens a folder below top and follows no link to it. A root alone
// would follow those that stay inside, to a hidden or protected place.
func Descend(top *os.Root, name string) (*os.Root, error) {
	at, err := top.OpenRoot(".")
	for part := range strings.SplitSeq(name, "/") {
		if err != nil || part == "." {
			break
		}
		outer := at
		if at, err = outer.OpenRoot(part + "/."); err == nil { // the bare name would wait for a pipe
			named, _ := outer.Lstat(part)
			if opened, _ := at.Stat("."); named == nil || opened == nil || !os.SameFile(named, opened) {
				at, err = nil, errors.Join(&fs.PathError{Op: "open", Path: name, Err: syscall.ENOTDIR}, at.Close())
			}
		}
		_ = outer.Close()
	}
	return at, err
}

// OpenFile follows no link either, and does not hang on a pipe.
func OpenFile(dir *os.Root, name string) (*os.File, error) {
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	named, _ := dir.Lstat(name)
	if opened, _ := file.Stat(); named == nil || opened == nil || !opened.Mode().IsRegular() || !os.SameFile(named, opened) {
		return nil, errors.Join(fmt.Errorf("%s is not a regular file", name), file.Close())
	}
	return file, nil
}

// In opens a folder of f, by no link, for the caller to close. "." is f itself.
func (f Folder) In(name string) (*os.Root, error) {
	top, err := os.OpenRoot(f.Source)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	return Descend(top, name)
}

// Open opens a file that the command may read, by no link.
func (f Folder) Open(name string) (*os.File, error) {
	if !f.At(name).ShowsHost() {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	}
	dir, err := f.In(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return OpenFile(dir, path.Base(name))
}

// Copy copies a file's content, and fails with [ErrChanged] if that is not the entry's.
func Copy(to io.Writer, from io.Reader, e Entry) error {
	sum := sha256.New()
	n, err := io.Copy(io.MultiWriter(to, sum), io.LimitReader(from, e.Size))
	if err == nil && (n != e.Size || hex.EncodeToString(sum.Sum(nil)) != e.Sum) {
		return fmt.Errorf("%s: %w", e.Path, ErrChanged)
	}
	return err
}

// describe returns the entry for a name in dir, with no Kind if there is nothing to stage.
func describe(dir *os.Root, name string, room int64) (e Entry, err error) {
	e.Path, name = name, path.Base(name)
	info, err := dir.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return e, nil
	case err != nil:
	case info.IsDir():
		e.Kind = Dir
	case info.Mode().Type() == fs.ModeSymlink:
		e.Kind = Link
		e.Sum, err = dir.Readlink(name)
	case info.Mode().IsRegular() && info.Size() > room:
		err = errTooLarge
	case info.Mode().IsRegular():
		var file *os.File
		if file, err = OpenFile(dir, name); err == nil {
			defer file.Close()
			sum := sha256.New()
			e.Size, err = io.Copy(sum, io.LimitReader(file, info.Size()))
			e.Kind, e.Mode, e.Sum = File, info.Mode().Perm(), hex.EncodeToString(sum.Sum(nil))
		}
	}
	return e, err
}

// Describe returns the entry for one name as it is now.
func (f Folder) Describe(name string) (Entry, error) {
	dir, err := f.In(path.Dir(name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return Entry{Path: name}, nil
	} else if err != nil {
		return Entry{}, err
	}
	defer dir.Close()
	return describe(dir, name, MaxBytes)
}

type scan struct {
	Folder
	entries []Entry
	size    int64
}

// Scan lists and hashes all that the command may read. What the user cannot read is left out.
func (f Folder) Scan(ctx context.Context) ([]Entry, error) {
	s := &scan{Folder: f}
	top, err := f.In(".")
	if err == nil {
		err = errors.Join(s.list(ctx, top, "."), top.Close())
	}
	if errors.Is(err, errTooLarge) {
		return nil, &cordon.Refusal{Gate: cordon.GatePolicy, Message: fmt.Sprintf("%s cannot be copied: %v", f.Path, errTooLarge), Hint: "put large folders that the command does not need under `hide`"}
	}
	Sort(s.entries)
	return s.entries, err
}

func (s *scan) list(ctx context.Context, dir *os.Root, at string) error {
	names, err := fs.ReadDir(dir.FS(), ".")
	for i := 0; i < len(names) && err == nil; i++ {
		if name := path.Join(at, names[i].Name()); s.At(name).ShowsHost() || names[i].IsDir() && s.shows(name) {
			err = s.add(ctx, dir, name)
		}
		if errors.Is(err, fs.ErrPermission) {
			err = nil
		}
	}
	return err
}

func (s *scan) add(ctx context.Context, dir *os.Root, name string) error {
	e, err := describe(dir, name, MaxBytes-s.size)
	if err != nil || e.Kind == "" || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if s.entries, s.size = append(s.entries, e), s.size+e.Size; len(s.entries) > MaxEntries || len(name) >= 4096 {
		return errTooLarge
	}
	if e.Kind != Dir {
		return nil
	}
	below, err := Descend(dir, path.Base(name))
	if err != nil {
		return err
	}
	defer below.Close()
	return s.list(ctx, below, name)
}
