package cli

import "github.com/cordon-run/cordon/internal/sandboxinit"

// dropSpare ends a sandbox that was started ahead, and was not needed.
func dropSpare() { sandboxinit.DropSpare() }
