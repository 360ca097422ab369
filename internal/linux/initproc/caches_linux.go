package initproc

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// clonedMounts returns the descriptors that go with the caches.
func clonedMounts(caches []mounts.Cache) (files []int) {
	for _, cache := range caches {
		if cache.Origin == mounts.Cloned {
			files = append(files, cache.Mount)
		}
	}
	return files
}

// MountCaches starts on the overlays. Call it before Build, at most once, and only if there are any.
func (s *Sandbox) MountCaches(caches []mounts.Cache) error {
	return s.channel.sendSetup(&cacheList{Caches: caches}, clonedMounts(caches)...)
}

// startOverlays gives the cloned caches the numbers that their descriptors have in this process.
func (p *process) startOverlays(caches []mounts.Cache, files []int) error {
	if len(files) != len(clonedMounts(caches)) {
		return unix.EMFILE
	}
	for i := range caches {
		if caches[i].Origin == mounts.Cloned {
			caches[i].Mount, files = files[0], files[1:]
		}
	}
	p.overlays = mounts.StartOverlays(caches)
	return nil
}

// sendHeld is the other end of [Sandbox.Held]. Other runs may be waiting for it, so it does not wait for the command.
func (p *process) sendHeld() error {
	held := p.view.Held
	if held == nil {
		return nil
	}
	defer held.Close()
	var files []int
	for _, fd := range held.Descriptors() {
		files = append(files, *fd)
	}
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return err
	}
	defer unix.Close(self)
	return p.parent.send(&overlaysHeld{Held: *held}, append(files, self)...)
}

// useCacheFallbacks points each tool whose overlay was skipped at a private cache.
func (p *process) useCacheFallbacks() {
	for _, fallback := range p.command.CacheFallbacks {
		if slices.Contains(p.view.Skipped, fallback.Overlay) {
			p.command.Env = environ.Set(p.command.Env, fallback.Name, fallback.Value)
		}
	}
}

// Held waits for the mounts, if there are caches. Call it just before Ready, and close the result.
func (s *Sandbox) Held() (*mounts.Held, error) {
	m, files, _ := s.channel.receive()
	switch m := m.(type) {
	case *overlaysHeld:
		return s.adoptHeld(&m.Held, files)
	case *setupFailed:
		return nil, &m.Err
	}
	return nil, errEndedEarly
}

// adoptHeld gives the descriptors the numbers that they have in this process.
func (s *Sandbox) adoptHeld(held *mounts.Held, files []int) (*mounts.Held, error) {
	descriptors := held.Descriptors()
	if len(files) != len(descriptors)+1 {
		closeAll(files)
		return nil, unix.EMFILE
	}
	for i, fd := range descriptors {
		*fd = files[i]
	}
	s.pidfd = os.NewFile(uintptr(files[len(descriptors)]), "pidfd")
	return held, nil
}

// AwaitExit reports whether it is certain that no process is left to keep the sandbox's mounts.
// Call it once Done is closed, or after Close. It waits only once, and only if the plan has caches.
func (s *Sandbox) AwaitExit() bool {
	shared := s.role == sharedNamespaces
	if s.pidfd == nil {
		return !shared && s.pid == 0
	}
	defer func() {
		_ = s.pidfd.Close()
		s.pidfd = nil
	}()
	if shared && s.started && s.exit == nil {
		return false // it was killed, and its command's processes may live a moment longer
	}
	const timeoutMS = 1000
	for {
		exited, err := unix.Poll([]unix.PollFd{{Fd: int32(s.pidfd.Fd()), Events: unix.POLLIN}}, timeoutMS)
		if !errors.Is(err, unix.EINTR) {
			return exited == 1
		}
	}
}
