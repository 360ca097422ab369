package mounts

import (
	"errors"
	"fmt"
)

// The reasons why a backend cannot carry out [Plan.Layers].
var (
	ErrNoMounts  = errors.New("this sandbox has no mounts")
	ErrNoOverlay = errors.New("show the preview")
	// ErrNoNamespaces is the ErrNoMounts of the tier without namespaces.
	ErrNoNamespaces = fmt.Errorf("%w, as this host allows no namespaces", ErrNoMounts)
)

// ErrLayer is in the error of [Build] for a layer that could not be mounted.
var ErrLayer = errors.New("show the preview")
