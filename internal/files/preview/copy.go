package preview

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	// maxNames bounds a copy, and a preview's changes.
	maxNames = 500_000
	// maxPath leaves room for the state directory before a path.
	maxPath = 3500
)

// A stamp tells whether a file has been touched.
type stamp struct {
	mode                    fs.FileMode
	size, modified, changed int64
	// inode tells apart two files of the same age whose directories have changed places.
	inode uint64
}

func stampOf(info fs.FileInfo) stamp {
	if info.IsDir() {
		return stamp{mode: info.Mode()}
	}
	return stamp{info.Mode(), info.Size(), info.ModTime().UnixNano(), changedAt(info), inodeOf(info)}
}

// A copier copies what a command may read.
type copier struct {
	rules      *access.Rules
	roots      filetree.Roots
	room, size int64
	baseline   *baseline
	// stamps are those of the copies, and originals those of the real files when they were copied.
	stamps, originals map[filetree.Location]stamp
	// hidden has the hidden names that were left out.
	hidden []filetree.Location
	// cannotClone is set once the file system has refused to share blocks.
	cannotClone bool
}

func (c *copier) copyRoot(ctx context.Context, i int, to string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	at := filetree.Location{Root: i, Path: "."}
	return filetree.InRoot(c.roots[i], func(from filetree.Directory) error {
		info, err := from.Stat(".")
		if err != nil {
			return err
		}
		c.originals[at] = stampOf(info)
		return filetree.InRoot(to, func(to filetree.Directory) error {
			if err := c.copyChildren(ctx, at, from, to); err != nil {
				return err
			}
			return c.note(at, to, info)
		})
	})
}

func (c *copier) copyChildren(ctx context.Context, at filetree.Location, from, to filetree.Directory) error {
	info, err := from.Stat(".")
	if err != nil {
		return err
	}
	names, err := from.Names()
	c.baseline.add(at, listing{info: info, names: names})
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := c.copyName(ctx, at.Child(name), from, to)
		// What the user cannot read, or has just removed, is not there for the command either.
		if errors.Is(err, fs.ErrPermission) || filetree.IsGone(err) {
			err = to.RemoveAll(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copyName(ctx context.Context, at filetree.Location, from, to filetree.Directory) error {
	name, full := at.Name(), c.roots.Full(at)
	info, err := from.Lookup(name)
	if info == nil {
		return err
	}
	// Without its config, git would find no remote and say nothing. A change to the copy is never applied.
	if content, masked := c.rules.Masked(full); masked {
		if err := to.WriteFile(name, content, 0o600); err != nil {
			return err
		}
		return c.note(at, to, info)
	}
	root := filetree.Folder{Path: c.roots[at.Root], Rules: c.rules}
	if !root.Shows(at.Path, info.IsDir()) {
		if c.rules.At(full).Rule == cordon.RuleHidden {
			c.hidden = append(c.hidden, at)
		}
		return nil
	}
	c.originals[at] = stampOf(info)
	e := filetree.EntryOf(at.Path, info)
	c.size += e.Size
	if c.size > c.room || len(c.stamps) >= maxNames || len(at.Path) > maxPath {
		return errTooLarge
	}
	switch e.Kind {
	case filetree.Dir:
		err = c.copyDir(ctx, at, from, to)
	case filetree.Link:
		err = copyLink(from, to, name)
	case filetree.File:
		err = c.copyFile(from, to, name, e.Size)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	// Reading it took a chmod, which gave it a new ctime.
	if e.Mode&0o400 == 0 && e.Kind == filetree.File {
		if now, _ := from.Lookup(name); now != nil {
			c.originals[at] = stampOf(now)
		}
	}
	return c.note(at, to, info)
}

func (c *copier) copyDir(ctx context.Context, at filetree.Location, from, to filetree.Directory) error {
	if err := to.Mkdir(at.Name(), 0o700); err != nil {
		return err
	}
	return from.In(at.Name(), func(from filetree.Directory) error {
		return to.In(at.Name(), func(to filetree.Directory) error { return c.copyChildren(ctx, at, from, to) })
	})
}

func copyLink(from, to filetree.Directory, name string) error {
	target, err := from.Readlink(name)
	if err != nil {
		return err
	}
	return to.Symlink(target, name)
}

func (c *copier) copyFile(from, to filetree.Directory, name string, size int64) error {
	source, err := from.OpenRegular(name)
	if err != nil {
		return err
	}
	defer source.Close()
	if !c.cannotClone {
		cloned := clone(source, to, name)
		if cloned {
			return nil
		}
		c.cannotClone = true
	}
	file, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = filetree.WriteLike(file, source, func(to io.Writer) error {
		_, err := io.Copy(to, io.LimitReader(source, size))
		return err
	})
	return errors.Join(err, file.Close())
}

// note makes a copy look like its original, and remembers it so.
func (c *copier) note(at filetree.Location, to filetree.Directory, original fs.FileInfo) error {
	if err := copyMetadata(to, at.Name(), original); err != nil {
		return err
	}
	info, err := to.Lstat(at.Name())
	if err == nil {
		c.stamps[at] = stampOf(info)
	}
	return err
}

// copyMetadata gives a name in one of Cordon's own directories the owner, time and mode of another file.
func copyMetadata(dir filetree.Directory, name string, original fs.FileInfo) error {
	e := filetree.EntryOf(name, original)
	if os.Geteuid() == 0 && e.Owner.Known {
		_ = dir.Lchown(name, e.Owner.UID, e.Owner.GID) // not every ID is mapped in a container
	}
	if e.Kind == filetree.Link {
		return nil
	}
	return errors.Join(dir.Chtimes(name, time.Time{}, time.Unix(0, e.Modified)), dir.Chmod(name, e.Mode))
}
