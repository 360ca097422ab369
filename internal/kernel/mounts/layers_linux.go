package mounts

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// lay comes before all else, so that every later step takes a layer for the host's folder.
func (v *View) lay(step Step) (err error) {
	var source int
	if step.Kind == Overlay {
		source, err = overlay(step)
	} else if source, err = v.source(step); err == nil && source == none {
		err = unix.ENOENT
	}
	if err != nil {
		return fmt.Errorf("%s of %s: %w", LayerFailure, step.Target, err)
	}
	defer unix.Close(source)
	target, err := open(unix.AT_FDCWD, step.Target)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if err := attach(source, target); err != nil {
		return err
	}
	plain, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	v.Layers = append(v.Layers, plain)
	return err
}
