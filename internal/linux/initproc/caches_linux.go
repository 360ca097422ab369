package initproc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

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
	return s.channel.sendValue(kindCaches, caches, clonedMounts(caches)...)
}

// receivePlan starts on the caches if they come first.
func (p *process) receivePlan() error {
	m, err := p.channel.receive()
	if err == nil && m.kind == kindCaches {
		if err := p.startOverlays(m); err != nil {
			return err
		}
		m, err = p.channel.receive()
	}
	if err != nil {
		return err
	}
	_, err = m.unpack(&p.plan)
	return err
}

// startOverlays gives the cloned caches the numbers that their descriptors have in this process.
func (p *process) startOverlays(m message) error {
	var caches []mounts.Cache
	files, err := m.unpack(&caches)
	if err != nil {
		return err
	}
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

func (p *process) finishOverlays() error {
	if p.overlays == nil {
		return nil
	}
	p.overlays.Wait()
	return p.channel.send(message{kind: kindMade})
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
	files = append(files, self)
	return p.channel.sendValue(kindHeld, *held, files...)
}

// Held waits for the mounts, if there are caches. Call it between Build and Ready, and close the result.
// It calls made as soon as the overlays exist, which is well before they are attached.
func (s *Sandbox) Held(made func()) (*mounts.Held, error) {
	m, err := s.channel.receive()
	if err == nil && m.kind == kindMade {
		made()
		m, err = s.channel.receive()
	}
	if err == nil && m.kind == kindFailed {
		return nil, &SetupError{Text: m.text, Errno: unix.Errno(m.values[0])}
	}
	if err != nil || m.kind != kindHeld {
		return nil, errEndedEarly
	}
	held := &mounts.Held{}
	files, err := m.unpack(held)
	if err != nil {
		return nil, err
	}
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
	if s.pidfd == nil {
		return !s.lodger && s.pid == 0
	}
	defer func() {
		_ = s.pidfd.Close()
		s.pidfd = nil
	}()
	if s.lodger && s.started && s.exit == nil {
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
