//go:build !linux

package cli

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/runner"
)

// Here each hooked command runs by itself.

func startInside([]string) (int, bool) { return 0, false }

func warmUp([]string) {}

func expectRun(hook.Session, string, string) {}

func (*app) enterSession(context.Context, *runner.Runner, *config.Config, *hookRunFlags, *cordon.Command) {
}

func (*app) gateScripts(*runner.Runner, *config.Config) {}

func claimTemp(hook.Session, []string) {}

func mentionTemp(hook.Session, string) {}
