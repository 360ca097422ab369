package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const prefix = "cordon-run-"

// A Group is the cgroup of one run.
type Group struct {
	// Dir is for [Open]. It holds the lock that tells later runs that this one is not left over.
	Dir  int
	path string
}

// New makes a cgroup with these limits, or says why it cannot. It also removes
// those whose makers have died.
func New(memory int64, procs int) (*Group, error) {
	dir, runs, err := find()
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if left, err := lock(run); err == nil {
			_ = left.remove(0) // if its processes are still dying, the next run does it
		}
	}
	switch err := write(dir+"/cgroup.subtree_control", "+memory +pids"); {
	case errors.Is(err, unix.ENOENT):
		return nil, fmt.Errorf("%s lacks the memory or the pids controller", dir)
	case errors.Is(err, unix.EBUSY):
		return nil, fmt.Errorf("%s has processes of its own", dir)
	case err != nil:
		return nil, err
	}
	// Until it is locked, another run can take a new one for left over.
	for range 5 {
		var g *Group
		g, err = create(dir, memory, procs)
		if err == nil {
			return g, nil
		}
	}
	return nil, err
}

func create(dir string, memory int64, procs int) (*Group, error) {
	path, err := os.MkdirTemp(dir, prefix)
	if err != nil {
		return nil, err
	}
	g, err := lock(path)
	if err != nil {
		return nil, err
	}
	const mostProcs = 4 << 20 // the kernel takes no more
	noSwap := write(path+"/memory.swap.max", "0")
	if host := new(unix.Sysinfo_t); errors.Is(noSwap, unix.ENOENT) && unix.Sysinfo(host) == nil && host.Totalswap == 0 {
		noSwap = nil
	}
	if err := errors.Join(
		noSwap,
		os.Chmod(path, 0o755), // runtimes read their limits here, under whatever user
		write(path+"/memory.max", strconv.FormatInt(memory, 10)),
		write(path+"/memory.oom.group", "1"),
		write(path+"/pids.max", strconv.Itoa(min(procs, mostProcs))),
	); err != nil {
		return nil, errors.Join(err, g.remove(0))
	}
	return g, nil
}

func lock(path string) (*Group, error) {
	dir, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(dir, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, unix.Close(dir))
	}
	return &Group{Dir: dir, path: path}, nil
}

// Close kills whatever is in the cgroup, and removes it. A nil Group has nothing to close.
func (g *Group) Close() {
	if g != nil {
		_ = g.remove(5 * time.Second) // a later run removes one whose process is stuck in the kernel
	}
}

func (g *Group) remove(timeout time.Duration) error {
	defer unix.Close(g.Dir)
	killed := write(g.path+"/cgroup.kill", "1")
	for deadline := time.Now().Add(timeout); ; time.Sleep(time.Millisecond) {
		if err := unix.Rmdir(g.path); !errors.Is(err, unix.EBUSY) || killed != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func write(file, value string) error {
	fd, err := unix.Open(file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: file, Err: err}
	}
	return nil
}
