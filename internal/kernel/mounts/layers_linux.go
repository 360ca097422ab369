package mounts

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// lay comes before all else, so that every later step takes a layer for the host's directory.
func (v *View) lay(step Step) error {
	source, err := v.layerSource(step)
	if err != nil {
		return fmt.Errorf("%w of %s: %w", ErrLayer, step.Target, err)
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

func (v *View) layerSource(step Step) (int, error) {
	if step.Kind == Overlay {
		return overlay(step)
	}
	source, err := v.source(step)
	if err == nil && source == none {
		return none, unix.ENOENT
	}
	return source, err
}
