package mounts

import (
	"strings"

	"golang.org/x/sys/unix"
)

// deviceDirs are the two directories between which [View.ShowDevice] works.
type deviceDirs struct{ host, own int }

// replacesRoot reports whether the view ends up with none of the host's mounts but those that it has copied.
func (v *View) replacesRoot() bool { return v.plan.EmptyRoot || v.tripwires != nil }

// takeHostDevices returns the host's /dev. It comes before anything is covered.
func (v *View) takeHostDevices() (int, error) {
	if v.replacesRoot() {
		return cloneIfThere(unix.AT_FDCWD, "/dev", readOnly)
	}
	return open(unix.AT_FDCWD, "/dev")
}

// buryHostDevices mounts the host's /dev where the sandbox's is about to cover it, so that no path leads there.
// The kernel copies only what is mounted in the caller's namespace.
func (v *View) buryHostDevices() error {
	if !v.replacesRoot() || v.devices.host == none {
		return nil // it is there already
	}
	return v.applyCopy(Step{Target: "/dev", Placeholder: true}, v.devices.host)
}

// applyCopy is apply that leaves the source open.
func (v *View) applyCopy(step Step, source int) error {
	copied, err := unix.FcntlInt(uintptr(source), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return v.apply(step, copied)
}

// ShowDevice gives the sandbox's /dev a device node or a symlink of the host's.
// The node can be examined. Its mount lets nobody open or change it.
func (v *View) ShowDevice(path string) error {
	name, inDev := strings.CutPrefix(path, "/dev/")
	if !inDev || v.devices == nil {
		return unix.EINVAL
	}
	file, err := open(v.devices.host, "/"+name)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	own := &View{Root: v.devices.own}
	switch fileType(file) {
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(file, "", target)
		if err != nil {
			return err
		}
		return own.makePlaceholder("/"+name, unix.S_IFLNK, string(target[:n]))
	case unix.S_IFCHR, unix.S_IFBLK:
		mount, err := clone(file, readOnly)
		if err != nil {
			return err
		}
		return own.apply(Step{Target: "/" + name, Placeholder: true}, mount)
	}
	return unix.ENODEV
}
