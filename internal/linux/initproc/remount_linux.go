package initproc

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// Rebind is [mounts.View.Refresh] for a writable path. Like Cover and Widen, it is for one goroutine at a time.
func (s *Sandbox) Rebind(path string, placeholder bool) error {
	return s.request(&rebind{Path: path, Placeholder: placeholder})
}

// Cover is [mounts.View.Cover], which the init process also calls by itself.
func (s *Sandbox) Cover() { _ = s.request(&cover{}) }

// Widen is [mounts.View.Widen].
func (s *Sandbox) Widen(widening mounts.Widening) error { return s.request(&widen{Widening: widening}) }

// ShowDevice is [mounts.View.ShowDevice].
func (s *Sandbox) ShowDevice(path string) error { return s.request(&showDevice{Path: path}) }

func (s *Sandbox) request(m message) error {
	if err := s.channel.send(m); err != nil {
		return err
	}
	select {
	case errno := <-s.replies:
		if errno != 0 {
			return errno
		}
		return nil
	case <-s.Done:
		return unix.ESRCH
	}
}

// remount is the other end of [Sandbox.request].
func (p *process) remount(m message) error {
	switch m := m.(type) {
	case *cover:
		p.view.Cover()
		return nil
	case *rebind:
		return p.view.Refresh(mounts.Step{Target: m.Path, Source: m.Path, Writable: true, Placeholder: m.Placeholder})
	case *showDevice:
		return p.view.ShowDevice(m.Path)
	case *widen:
		return p.view.Widen(m.Widening)
	}
	return unexpected(m)
}
