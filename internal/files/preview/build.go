package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// syncsEach is false where one sync of the file system is quicker than one for each file.
func (w *swap) syncsEach() bool { return !syncsAll || len(w.changes) <= 100 }

func (w *swap) flush() error {
	if w.syncsEach() {
		return nil
	}
	for _, path := range append([]string{w.dir}, w.Tops...) {
		if err := syncAll(path); err != nil {
			return err
		}
	}
	return nil
}

// stage saves what will go, and builds what will come.
func (w *swap) stage(ctx context.Context) error {
	if err := os.MkdirAll(w.undoDir(), 0o700); err != nil {
		return err
	}
	if w.Undo {
		if err := w.loadAttributes(); err != nil {
			return err
		}
	}
	err := w.each(func(p place) error { return cmp.Or(ctx.Err(), w.save(p.folder, p.change)) }, w.lostFolder)
	if err == nil {
		err = w.saveAttributes()
	}
	if err != nil {
		return err
	}
	w.passOnAttributes()
	w.now = time.Now()
	err = w.each(func(p place) error {
		if err := ctx.Err(); err != nil || p.After.Kind == "" {
			return err
		}
		return w.build(p.folder, p.fresh, p.change, after)
	}, w.lostFolder)
	if err != nil {
		return err
	}
	return w.flush()
}

func (w *swap) save(dir folder, c change) error {
	switch c.Before.Kind {
	case filetree.Dir:
		return dir.in(c.name(), func(dir folder) (err error) {
			w.noteAttributes(dir, c)
			for _, inner := range w.inside[c.spot] {
				if err == nil {
					err = w.save(dir, inner)
				}
			}
			return err
		})
	case filetree.File:
		w.noteAttributes(dir, c)
		if w.hasBlob(c.Before, w.syncsEach()) {
			return nil
		}
		err := w.store.step("save " + c.Path)
		if info, _ := dir.look(c.name()); err == nil && (info == nil || !linkBlob(w.undoDir(), w.full(c.spot), info, c.Before)) {
			err = saveBlob(w.undoDir(), dir, c.name(), c.Before, w.syncsEach())
		}
		if errors.Is(err, filetree.ErrChanged) || gone(err) {
			return w.conflict([]spot{c.spot})
		}
		return err
	default:
		return nil
	}
}

// build makes one side of a change under a free name.
func (w *swap) build(dir folder, name string, c change, pick side) (err error) {
	e := pick(c)
	if err := w.store.step("build " + c.Path); err != nil {
		return err
	}
	switch e.Kind {
	case filetree.Link:
		if err = dir.Symlink(e.Sum, name); err == nil && e.Owner != nil {
			_ = dir.Lchown(name, e.Owner[0], e.Owner[1]) // as far as the user may
		}
	case filetree.File:
		err = w.buildFile(dir, name, c, e)
	case filetree.Dir:
		if err = dir.Mkdir(name, 0o700); err == nil {
			return dir.in(name, func(dir folder) error { return w.fill(dir, c, pick) })
		}
	default:
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", w.shown(c.spot), err)
	}
	return nil
}

func (w *swap) fill(dir folder, c change, pick side) error {
	for _, inner := range slices.DeleteFunc(slices.Clone(w.inside[c.spot]), func(c change) bool { return pick(c).Kind == "" }) {
		if err := w.build(dir, inner.name(), inner, pick); err != nil {
			return err
		}
	}
	self, err := dir.Open(".")
	if err != nil {
		return err
	}
	if w.syncsEach() {
		dir.sync()
	}
	return errors.Join(w.attributesFor(c, pick(c)).Write(self), w.settle(dir, ".", self, pick(c)), self.Close())
}

func (w *swap) buildFile(dir folder, name string, c change, e entry) error {
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = w.readBlob(file, c.Path, e); err == nil {
		err = dir.Chtimes(name, time.Time{}, w.timeFor(c, e))
	}
	if err == nil {
		err = w.attributesFor(c, e).Write(file)
	}
	if err == nil {
		err = w.settle(dir, name, file, e)
	}
	if err == nil && w.syncsEach() {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// settle goes by the open file, as a command could put a link under its name.
func (*swap) settle(dir folder, name string, file *os.File, e entry) error {
	if e.Owner == nil && runtime.GOOS == "windows" { // where that takes another kind of handle
		return dir.Chmod(name, e.Mode)
	}
	if e.Owner != nil {
		_ = file.Chown(e.Owner[0], e.Owner[1]) // as far as the user may
	}
	return file.Chmod(e.Mode)
}

// timeFor gives all new content one time, the present, so that a build tool sees
// it change and takes none of it for older than the rest. What was moved keeps its time.
func (w *swap) timeFor(c change, e entry) time.Time {
	const clockTick = 10 * time.Millisecond
	own := time.Unix(0, e.Modified)
	edited := c.Before.Kind == filetree.File && c.After.Kind == filetree.File && c.Before.Sum != c.After.Sum
	if !w.now.IsZero() && (edited || !w.Undo && own.After(w.Began.Add(-clockTick)) && own.Before(w.now)) {
		return w.now
	}
	return own
}
