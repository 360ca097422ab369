package local

import "github.com/cordon-run/cordon/internal/sandboxinit"

func keepSpare() (stop func()) { return sandboxinit.KeepSpare() }
