package mounts

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/sysinfo"
)

// takeDevices returns mounts for the harmless devices. A user namespace cannot
// make device files of its own.
func takeDevices() (map[string]int, error) {
	devices := map[string]int{}
	for _, path := range sysinfo.HarmlessDevices {
		mount, err := cloneIfThere(unix.AT_FDCWD, path, device)
		if err != nil {
			return nil, fmt.Errorf("prepare %s: %w", path, err)
		}
		devices[path] = mount
	}
	var err error
	const attributes = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC
	devices["/dev/pts"], err = newMount("devpts", attributes, "ptmxmode=0666", "mode=0620")
	if err != nil {
		return nil, fmt.Errorf("prepare /dev/pts: %w", err)
	}
	return devices, nil
}

// mountDevices makes the sandbox's /dev from an empty mount, which stays open.
func (v *View) mountDevices(step Step, dev int, devices map[string]int) error {
	if err := v.buryHostDevices(); err != nil {
		return err
	}
	if err := v.applyCopy(step, dev); err != nil {
		return err
	}
	v.devices.own = dev
	// From there, as each path through a gate costs a request.
	inDev := &View{Root: dev}
	for path, mount := range devices {
		if err := inDev.apply(Step{Target: strings.TrimPrefix(path, "/dev"), Placeholder: true}, mount); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd",
		"stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		if err := unix.Symlinkat(target, dev, name); err != nil {
			return err
		}
	}
	if err := unix.Mkdirat(dev, "shm", 0o755); err != nil {
		return err
	}
	return unix.MountSetattr(dev, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// closeProc makes all of /proc read-only that is not about a process. The
// kernel lets the host's root change settings and modes there from any namespace.
func (v *View) closeProc() error {
	fd, err := unix.Openat(v.Root, "proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	proc := os.NewFile(uintptr(fd), "/proc")
	defer proc.Close()
	entries, err := proc.ReadDir(-1)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name()[0] > '9' && entry.Type() != os.ModeSymlink {
			if err := v.apply(Step{Kind: Pin, Target: "/proc/" + entry.Name()}, none); err != nil {
				return err
			}
		}
	}
	return nil
}
