package mounts

import "errors"

// The reasons why a backend cannot carry out [Plan.Layers].
var (
	ErrNoMounts  = errors.New("this sandbox has no mounts")
	ErrNoOverlay = errors.New(LayerFailure)
)

// LayerFailure starts the error for a layer that could not be mounted.
const LayerFailure = "show the preview"
