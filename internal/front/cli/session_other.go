//go:build !linux && !darwin && !windows

package cli

import (
	"context"
	"os"
)

// No command runs on this system, so there is none to ask about.

var forwarded = []os.Signal{os.Interrupt}

func inForeground() bool { return false }

func discardInput() {}

func readLine(context.Context) string { return "" }
