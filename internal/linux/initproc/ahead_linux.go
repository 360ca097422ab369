package initproc

import "golang.org/x/sys/unix"

// Ahead is an init process of a lasting sandbox that was started before its run was known.
type Ahead struct{ spare spare }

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
	return &Ahead{spare{sandbox: sandbox, mounts: mounts}}, nil
}

// Take returns nil if the process has died, or its copy of the host's mounts is out of date.
func (a *Ahead) Take() *Sandbox {
	defer unix.Close(a.spare.mounts)
	if a.spare.undisturbed() {
		return a.spare.sandbox
	}
	_ = a.spare.sandbox.Close() // nothing ran
	return nil
}
