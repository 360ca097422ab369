package initproc

import "golang.org/x/sys/unix"

// Ahead is an init process of a lasting sandbox that was started before its run was known.
type Ahead struct {
	sandbox *Sandbox
	mounts  int
}

// StartAhead calls spawn. Call Take once.
func StartAhead(spawn func() (*Sandbox, error)) (*Ahead, error) {
	mounts, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	sandbox, err := spawn()
	if err != nil {
		_ = unix.Close(mounts)
		return nil, err
	}
	return &Ahead{sandbox: sandbox, mounts: mounts}, nil
}

// Take returns nil if the process has died, or its copy of the host's mounts is out of date.
func (a *Ahead) Take() *Sandbox {
	defer unix.Close(a.mounts)
	if a.sandbox.undisturbed(a.mounts) {
		return a.sandbox
	}
	_ = a.sandbox.Close() // nothing ran
	return nil
}
