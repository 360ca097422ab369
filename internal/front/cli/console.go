package cli

import (
	"context"
	"fmt"
	"io"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
)

// Console is what `cordon console` is started with. Package service describes the person's fields.
type Console struct {
	Listen string
	// Listening is told the server's URL, and how to make a secret that signs in once.
	Listening func(url string, newLink func(lifetime time.Duration) (secret string, used <-chan struct{})) error

	Person  string
	Trail   *trail.Trail
	Runner  func() *runner.Runner
	Files   func(ctx context.Context, run, workspace string) (cordon.Files, error)
	Elevate func(context.Context, runner.Elevation, runner.Approver) (*cordon.Result, error)
}

func (a *app) consoleCommand() *cobra.Command {
	var port uint16
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Answer requests, and review and undo your runs, in the browser",
		Long: `Open the console on your own runs, requests and grants, in every workspace.

It listens on the loopback, and prints a link that signs in once, within two minutes.
Enter prints a new link, and Ctrl-C ends it.`,
		Example: "  cordon console\n  cordon console --no-browser --port 7410   # for ssh -L 7410:127.0.0.1:7410",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.full.Console == nil {
				return a.handOver(cmd)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), endingSignals()...)
			context.AfterFunc(ctx, stop) // a second signal does not wait
			defer stop()
			return a.console(ctx, port, !noBrowser)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen at this `PORT` (default: a free one)")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	return cmd
}

func (a *app) console(ctx context.Context, port uint16, browse bool) error {
	records := a.trail()
	if err := records.Ping(ctx); err != nil {
		return cordon.GateAudit.Refuse("`cordon doctor` checks "+records.Dir(), "the audit trail cannot be opened: %v", err)
	}
	links := newConsoleLinks(ctx, records.Dir(), a.json)
	defer links.close()
	return a.full.Console(ctx, Console{
		Listen: fmt.Sprint("127.0.0.1:", port),
		Listening: func(url string, newLink func(time.Duration) (string, <-chan struct{})) error {
			links.url, links.newSecret = url, newLink
			return links.start(browse)
		},
		Person: person("console"),
		Trail:  records,
		Runner: func() *runner.Runner { return a.runner(nil, nil) },
		Files: func(ctx context.Context, run, workspace string) (cordon.Files, error) {
			c, err := a.loadFor(ctx, run, &policyFlags{workspace: workspace})
			if err != nil {
				return cordon.Files{}, err
			}
			return c.Policy.Files, nil
		},
		Elevate: a.elevateInConsole,
	})
}

// elevateInConsole makes a backend for each run, as the workspaces may use different ones.
func (a *app) elevateInConsole(
	ctx context.Context, e runner.Elevation, approver runner.Approver,
) (*cordon.Result, error) {
	c, err := a.loadElevation(ctx, &e)
	if err != nil {
		return nil, asRefusal(err)
	}
	backend := a.backend(nil)
	if c.Backends.Name != "local" {
		backend, err = a.full.Backend(trail.DefaultDir(), c.Backends)
		if err != nil {
			return nil, asRefusal(err)
		}
		if closer, ok := cordon.As[io.Closer](backend); ok {
			defer closer.Close()
		}
	}
	r := c.Runner(backend, a.trail().WithOptions(c.TrailOptions()), approver)
	a.gateScripts(r, c)
	return r.Elevate(ctx, e)
}
