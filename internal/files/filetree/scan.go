package filetree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/cordon-run/cordon"
)

var errTooLarge = errors.New("it has more than 100,000 names or 1 GiB")

// In opens a directory of f, by no symlink, for the caller to close. "." is f itself.
func (f Folder) In(name string) (*os.Root, error) {
	top, err := os.OpenRoot(f.Source)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	return Descend(top, name)
}

// Open opens a file that the command may read, by no symlink.
func (f Folder) Open(name string) (*os.File, error) {
	if !f.At(name).ShowsHost() {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	}
	dir, err := f.In(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return openRegular(dir, path.Base(name))
}

// Describe returns the entry for one name as it is now, in the form that [Folder.Scan] gives.
func (f Folder) Describe(name string) (Entry, error) {
	dir, err := f.In(path.Dir(name))
	if IsGone(err) {
		return Entry{Path: name}, nil
	}
	if err != nil {
		return Entry{}, err
	}
	defer dir.Close()
	e, err := describePortable(dir, name, MaxBytes)
	if e.Kind == Special {
		e.Kind = ""
	}
	return e, err
}

// describePortable returns the entry for the last element of name. It reads no file that is larger than room.
func describePortable(root *os.Root, name string, room int64) (Entry, error) {
	dir := Directory{Root: root}
	info, err := dir.Lookup(path.Base(name))
	if err != nil {
		return Entry{Path: name}, err
	}
	if info != nil && info.Mode().IsRegular() && info.Size() > room {
		return Entry{Path: name}, errTooLarge
	}
	e, err := dir.Describe(name, info, false)
	return e.portable(), err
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
		return nil, cordon.GatePolicy.Refuse("put large folders that the command does not need under `hide`",
			"%s cannot be copied: %v", f.Path, errTooLarge)
	}
	Sort(s.entries)
	return s.entries, err
}

func (s *scan) list(ctx context.Context, dir *os.Root, at string) error {
	children, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	for _, child := range children {
		name := path.Join(at, child.Name())
		if !s.Shows(name, child.IsDir()) {
			continue
		}
		if err := s.add(ctx, dir, name); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (s *scan) add(ctx context.Context, dir *os.Root, name string) error {
	e, err := describePortable(dir, name, MaxBytes-s.size)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	if e.Kind == "" || e.Kind == Special {
		return nil
	}
	s.entries = append(s.entries, e)
	s.size += e.Size
	if len(s.entries) > MaxEntries || len(name) >= pathMax {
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
