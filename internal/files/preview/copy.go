package preview

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	// maxNames bounds a copy, and a preview's changes.
	maxNames = 500_000
	// maxPath leaves room for the state folder before a path.
	maxPath = 3500
)

// A stamp tells whether a file has been touched.
type stamp struct {
	mode                    fs.FileMode
	size, modified, changed int64
	// inode tells apart two files of the same age whose folders have changed places.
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
	tops       []string
	room, size int64
	baseline   *baseline
	// stamps are those of the copies, and originals those of the real files when they were copied.
	stamps, originals map[spot]stamp
	// hidden has the hidden names that were left out.
	hidden []spot
	// plain is set once the file system has refused to share blocks.
	plain bool
}

func (c *copier) top(ctx context.Context, i int, to string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	return inTop(c.tops[i], func(from folder) error {
		info, err := from.Stat(".")
		if err != nil {
			return err
		}
		c.originals[spot{i, "."}] = stampOf(info)
		return inTop(to, func(to folder) error {
			return cmp.Or(c.fill(ctx, spot{i, "."}, from, to), c.note(spot{i, "."}, to, info))
		})
	})
}

func (c *copier) fill(ctx context.Context, at spot, from, to folder) error {
	info, err := from.Stat(".")
	if err != nil {
		return err
	}
	names, err := from.names()
	c.baseline.add(at, listing{info: info, names: names})
	for i := 0; i < len(names) && err == nil; i++ {
		// What the user cannot read, or has just removed, is not there for the command either.
		if err = cmp.Or(ctx.Err(), c.one(ctx, at.child(names[i]), from, to)); errors.Is(err, fs.ErrPermission) || gone(err) {
			err = to.RemoveAll(names[i])
		}
	}
	return err
}

func (c *copier) one(ctx context.Context, at spot, from, to folder) error {
	name, full := at.name(), path.Join(c.tops[at.Top], at.Path)
	info, err := from.look(name)
	// Without its config, git would find no remote and say nothing. A change to the copy is never applied.
	if content, masked := c.rules.Masked(full); masked && info != nil {
		return cmp.Or(to.WriteFile(name, content, 0o600), c.note(at, to, info))
	}
	if info == nil {
		return err
	}
	if !c.shows(full, info) {
		if c.rules.At(full).Rule == cordon.RuleHidden {
			c.hidden = append(c.hidden, at)
		}
		return err
	}
	c.originals[at] = stampOf(info)
	e := shape(info)
	if c.size += e.Size; c.size > c.room || len(c.stamps) >= maxNames || len(at.Path) > maxPath {
		return errTooLarge
	}
	switch e.Kind {
	case filetree.Dir:
		if err = to.Mkdir(name, 0o700); err == nil {
			err = from.in(name, func(from folder) error {
				return to.in(name, func(to folder) error { return c.fill(ctx, at, from, to) })
			})
		}
	case filetree.Link:
		if e.Sum, err = from.Readlink(name); err == nil {
			err = to.Symlink(e.Sum, name)
		}
	case filetree.File:
		err = c.file(from, to, name, e.Size)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	// Reading it took a chmod, which gave it a new ctime.
	if e.Mode&0o400 == 0 && e.Kind == filetree.File {
		if now, _ := from.look(name); now != nil {
			c.originals[at] = stampOf(now)
		}
	}
	return c.note(at, to, info)
}

// shows reports whether the command may read a file, or something in a directory.
func (c *copier) shows(full string, info fs.FileInfo) bool {
	if c.rules.At(full).ShowsHost() {
		return true
	}
	return info.IsDir() && slices.ContainsFunc(c.rules.Below(full), access.Node.ShowsHost)
}

func (c *copier) file(from, to folder, name string, size int64) error {
	source, err := from.open(name)
	if err != nil {
		return err
	}
	defer source.Close()
	if c.plain = c.plain || !clone(source, to, name); !c.plain {
		return nil
	}
	file, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = writeLike(file, source, func(to io.Writer) error {
		_, err := io.Copy(to, io.LimitReader(source, size))
		return err
	})
	return errors.Join(err, file.Close())
}

// note makes a copy look like its original, and remembers it so.
func (c *copier) note(at spot, to folder, original fs.FileInfo) error {
	if err := to.dress(at.name(), shape(original)); err != nil {
		return err
	}
	info, err := to.Lstat(at.name())
	if err == nil {
		c.stamps[at] = stampOf(info)
	}
	return err
}

// dress gives a name in one of Cordon's own folders an entry's owner, time and mode.
func (f folder) dress(name string, e entry) error {
	if os.Geteuid() == 0 && e.Owner != nil {
		_ = f.Lchown(name, e.Owner[0], e.Owner[1]) // not every ID is mapped in a container
	}
	if e.Kind == filetree.Link {
		return nil
	}
	return errors.Join(f.Chtimes(name, time.Time{}, time.Unix(0, e.Modified)), f.Chmod(name, e.Mode))
}
