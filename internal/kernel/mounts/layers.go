package mounts

import (
	"errors"
	"fmt"
)

// The reasons why a backend cannot carry out [Plan.Layers].
var (
	ErrNoMounts  = errors.New("this sandbox has no mounts")
	ErrNoOverlay = errors.New(LayerFailure)
	// ErrNoNamespaces is the ErrNoMounts of the tier without namespaces.
	ErrNoNamespaces = fmt.Errorf("%w, as this host allows no namespaces", ErrNoMounts)
)

// LayerFailure starts the error for a layer that could not be mounted.
const LayerFailure = "show the preview"
