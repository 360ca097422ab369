package mounts

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// covers carries out a plan's Hide steps, of which a home directory has dozens, by cloning two mounts.
// A tmpfs for each would take several times as long, and holding a descriptor for each would make the
// kernel grow the descriptor table, which waits for an RCU grace period.
type covers struct {
	// dirs is a tmpfs with an empty directory for each hidden one, so that a mount point made in one is in no other.
	dirs, file int
	// Before Linux 6.15 only a mount that is attached can be cloned.
	dirsAttached, fileAttached bool
	used                       int
}

// newCovers must come before /proc is covered.
func newCovers(steps []Step) (*covers, error) {
	c := &covers{dirs: none, file: none}
	if !slices.ContainsFunc(steps, func(step Step) bool { return step.Kind == Hide }) {
		return c, nil
	}
	var err error
	if c.dirs, err = newMount("tmpfs", writable, "mode=0111"); err != nil {
		return nil, err
	}
	c.file, err = fileCover()
	return c, err
}

// finish makes the tmpfs under the first cover read-only too.
func (c *covers) finish() error {
	if c.dirs == none {
		return nil
	}
	defer closeAll([]int{c.dirs, c.file})
	return setAttributes(c.dirs, readOnly)
}

// hide covers what the view below root has at path.
func (c *covers) hide(root int, path string) error {
	target, err := open(root, path)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if fileType(target) == unix.S_IFDIR {
		return c.hideDir(target)
	}
	if !c.fileAttached {
		c.fileAttached = true
		return attach(c.file, target)
	}
	return attachClone(c.file, "", target)
}

func (c *covers) hideDir(target int) error {
	// The tmpfs itself stays under the first cover.
	if !c.dirsAttached {
		if err := attach(c.dirs, target); err != nil {
			return err
		}
		c.dirsAttached = true
	}
	c.used++
	name := strconv.Itoa(c.used)
	if err := unix.Mkdirat(c.dirs, name, 0o111); err != nil {
		return err
	}
	return attachClone(c.dirs, name, target)
}

func attachClone(mount int, name string, target int) error {
	clone, err := unix.OpenTree(mount, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(clone)
	if err := setAttributes(clone, readOnly); err != nil {
		return err
	}
	return attach(clone, target)
}
