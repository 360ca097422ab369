//go:build !linux

package undo

// resolve has no log to read on this system.
func (r *Run) resolve() error { return r.saveUnknown() }
