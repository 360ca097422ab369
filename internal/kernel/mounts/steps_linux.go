package mounts

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
	// A device is written to through a read-only mount, but its mode is not.
	device = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
)

func (s Step) attributes() uint64 {
	switch {
	case s.Writable && strings.HasPrefix(s.Source, "/dev/") && !strings.HasPrefix(s.Source, "/dev/shm"):
		return device
	case s.Writable:
		return writable
	}
	return readOnly
}

// source returns the detached mount for a step, or none.
func (v *View) source(step Step) (int, error) {
	if v.tripwires.covers(step) {
		return v.cloneTripwire(step.Target)
	}
	switch step.Kind {
	case Bind:
		return cloneIfThere(unix.AT_FDCWD, step.Source, step.attributes())
	case Hide:
		return cover(step.Target)
	case Proc:
		return newMount("proc", writable|unix.MOUNT_ATTR_NOEXEC)
	case Devices:
		return newMount("tmpfs", writable, "mode=0755")
	case SharedMemory:
		return newMount("tmpfs", writable, "mode=1777", "size="+strconv.FormatInt(v.plan.SharedMemory, 10))
	case Pin, Link, Overlay:
	}
	return none, nil
}

func (v *View) apply(step Step, source int) (err error) {
	switch step.Kind {
	case Link:
		return v.makePlaceholder(step.Target, unix.S_IFLNK, step.Source)
	case Overlay:
		return v.attachCache(step, source)
	case Pin:
		source, err = cloneIfThere(v.Root, step.Target, step.attributes())
	default:
	}
	if source == none {
		return err
	}
	defer unix.Close(source)
	target, err := open(v.Root, step.Target)
	if errors.Is(err, unix.ENOENT) && step.Placeholder {
		err = v.makePlaceholder(step.Target, fileType(source), "")
		if err == nil {
			target, err = open(v.Root, step.Target)
		}
	}
	if absent(err) && !step.Placeholder {
		return nil // nothing there to cover
	}
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return attach(source, target)
}

func attach(source, target int) error {
	return unix.MoveMount(source, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// cover returns an empty directory that cannot be listed, or a file that cannot be
// read. An empty one would read, for root, as if the secret were empty, and a
// device would be passed over by `test -f` and tar with no denial.
func cover(path string) (int, error) {
	fd, err := open(unix.AT_FDCWD, path)
	if absent(err) {
		return none, nil
	}
	if err != nil {
		return none, err
	}
	defer unix.Close(fd)
	if fileType(fd) == unix.S_IFDIR {
		return newMount("tmpfs", readOnly, "mode=0111")
	}
	return fileCover()
}

func fileCover() (int, error) {
	// Not even root may open a write-only setting to read, and this one is harmless.
	if mount, err := cloneIfThere(unix.AT_FDCWD, "/proc/sys/vm/compact_memory", readOnly); err == nil && mount != none {
		return mount, nil
	}
	mount, err := cloneIfThere(unix.AT_FDCWD, "/dev/null", readOnly)
	if err == nil && mount == none {
		err = unix.ENODEV
	}
	return mount, err
}

// open follows no symlink, not even at the end. A path is taken from dir as if
// dir were the root.
func open(dir int, path string) (int, error) {
	if dir != unix.AT_FDCWD {
		path = "." + path
	}
	return unix.Openat2(dir, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// absent is also true for a path that the user cannot reach.
func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EACCES)
}

func cloneIfThere(dir int, path string, attributes uint64) (int, error) {
	fd, err := open(dir, path)
	if absent(err) {
		return none, nil
	}
	if err != nil {
		return none, err
	}
	defer unix.Close(fd)
	return clone(fd, attributes)
}

func clone(fd int, attributes uint64) (int, error) {
	mount, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return none, err
	}
	if err := setAttributes(mount, attributes); err != nil {
		closeAll([]int{mount})
		return none, err
	}
	return mount, nil
}

func setAttributes(mount int, attributes uint64) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
}

func newMount(fileSystem string, attributes int, options ...string) (int, error) {
	context, err := unix.Fsopen(fileSystem, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return none, err
	}
	defer unix.Close(context)
	for _, option := range options {
		if key, value, ok := strings.Cut(option, "="); ok {
			err = unix.FsconfigSetString(context, key, value)
		} else {
			err = unix.FsconfigSetFlag(context, key)
		}
		if err != nil {
			return none, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return none, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
}

func fileType(fd int) uint32 {
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &stat) // the descriptor is open
	return uint32(stat.Mode) & unix.S_IFMT
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
