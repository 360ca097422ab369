package filetree

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

const (
	ownerReads  fs.FileMode = 0o400
	ownerLists  fs.FileMode = 0o500
	ownerAccess fs.FileMode = 0o700
)

// A Directory is open, and was reached by no symlink. The zero value has nothing in it.
type Directory struct {
	*os.Root
	// regains says to get back, for as long as it is needed, read access that a command took from the owner.
	regains bool
}

// InRoot calls do for the directory at an absolute path. It and those below it can be read whatever their modes.
func InRoot(name string, do func(Directory) error) error {
	if paths.Key(paths.Canonical(name)) != paths.Key(name) {
		return notADirectory(name)
	}
	if info, err := os.Lstat(name); err == nil && info.Mode()&ownerLists != ownerLists {
		if err := os.Chmod(name, info.Mode()|ownerLists); err == nil {
			defer os.Chmod(name, info.Mode()) //nolint:errcheck // it has just worked
		}
	}
	root, err := os.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	return do(Directory{Root: root, regains: true})
}

// In calls do for the directory at a path below d.
func (d Directory) In(below string, do func(Directory) error) error {
	if below == "" || below == "." {
		return do(d)
	}
	name, rest, _ := strings.Cut(below, "/")
	info, err := d.Lookup(name)
	if err != nil {
		return err
	}
	if info == nil || !info.IsDir() {
		return notADirectory(name)
	}
	if info.Mode()&ownerLists != ownerLists {
		defer d.regain(name, info, ownerLists)()
	}
	inner, err := Descend(d.Root, name)
	if err != nil {
		return err
	}
	defer inner.Close()
	return Directory{Root: inner, regains: d.regains}.In(rest, do)
}

// regain adds to a mode, if it may and can, until restore is called.
func (d Directory) regain(name string, info fs.FileInfo, access fs.FileMode) (restore func()) {
	if !d.regains {
		return func() {}
	}
	if err := d.Chmod(name, info.Mode()|access); err != nil {
		return func() {}
	}
	return func() { _ = d.Chmod(name, info.Mode()) }
}

func notADirectory(name string) error {
	return &fs.PathError{Op: "open", Path: name, Err: syscall.ENOTDIR}
}

// IsGone reports whether an error means that there is no such file or directory.
func IsGone(err error) bool { return errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrNotExist) }

// Lookup is lstat, and returns nil for a name that is free.
func (d Directory) Lookup(name string) (fs.FileInfo, error) {
	if d.Root == nil {
		return nil, nil
	}
	info, err := d.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// has is also true if that cannot be told.
func (d Directory) has(name string) bool {
	info, err := d.Lookup(name)
	return info != nil || err != nil
}

// Names returns what is in it, sorted.
func (d Directory) Names() ([]string, error) {
	if d.Root == nil {
		return nil, nil
	}
	self, err := d.Open(".")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	names, err := self.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// OpenRegular opens a regular file to read it.
func (d Directory) OpenRegular(name string) (*os.File, error) {
	file, err := openRegular(d.Root, name)
	if !d.regains || !errors.Is(err, fs.ErrPermission) {
		return file, err
	}
	info, _ := d.Lookup(name)
	if info == nil || !info.Mode().IsRegular() {
		return nil, err
	}
	defer d.regain(name, info, ownerReads)()
	return openRegular(d.Root, name)
}

// Describe reads what [Directory.Lookup] has found under the last element of name.
// mayBeIndex says that it may be git's index.
func (d Directory) Describe(name string, info fs.FileInfo, mayBeIndex bool) (e Entry, err error) {
	if info == nil {
		return Entry{Path: name}, nil
	}
	e = EntryOf(name, info)
	switch e.Kind {
	case Link:
		e.Sum, err = d.Readlink(path.Base(name))
	case File:
		err = d.hash(&e, mayBeIndex)
	default:
	}
	return e, err
}

func (d Directory) hash(e *Entry, mayBeIndex bool) error {
	file, err := d.OpenRegular(path.Base(e.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	return hashInto(e, file, mayBeIndex)
}

// hashInto fills in the sum of an entry that has a size.
func hashInto(e *Entry, file io.Reader, mayBeIndex bool) (err error) {
	var index bytes.Buffer
	sum := sha256.New()
	to := io.Writer(sum)
	if mayBeIndex && e.Size <= gitrepo.MaxIndex {
		to = io.MultiWriter(sum, &index)
	}
	// One byte more shows a file that is growing.
	e.Size, err = io.Copy(to, io.LimitReader(file, e.Size+1))
	e.Sum = hex.EncodeToString(sum.Sum(nil))
	e.Staged = gitrepo.IndexDigest(index.Bytes())
	return err
}

// sync is best effort, as not every system can do that for a directory.
func (d Directory) sync() {
	if self, err := d.Open("."); err == nil {
		_ = self.Sync()
		_ = self.Close()
	}
}

// Descend opens a directory below top and follows no symlink to it. An [os.Root] alone
// would follow those that stay inside, to a hidden or protected place.
func Descend(top *os.Root, name string) (*os.Root, error) {
	at, err := top.OpenRoot(".")
	for part := range strings.SplitSeq(name, "/") {
		if err != nil || part == "." {
			break
		}
		outer := at
		at, err = outer.OpenRoot(part + "/.") // the name alone would wait for a pipe
		if err == nil {
			opened, _ := at.Stat(".")
			if !isNamed(outer, part, opened) {
				at, err = nil, errors.Join(notADirectory(name), at.Close())
			}
		}
		_ = outer.Close()
	}
	return at, err
}

// openRegular follows no symlink either, and does not hang on a pipe.
func openRegular(dir *os.Root, name string) (*os.File, error) {
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	opened, _ := file.Stat()
	if !isNamed(dir, name, opened) || !opened.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is not a regular file", name), file.Close())
	}
	return file, nil
}

// isNamed reports whether what was opened is the name itself, and not what a symlink of that name leads to.
func isNamed(dir *os.Root, name string, opened fs.FileInfo) bool {
	named, _ := dir.Lstat(name)
	return named != nil && opened != nil && os.SameFile(named, opened)
}
