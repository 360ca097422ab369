// Package cli is the cordon command. It translates flags to the runner's terms
// and results to text, and decides nothing.
//
// This file parses the command line and picks the exit status. run.go has the rest of `cordon run`.
// Most other files hold one command each.
package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// exitRefused is the status for a refusal and for Cordon's own failure.
const exitRefused = 125

// An app is one invocation.
type app struct {
	json bool
	// status is the exit status if no error comes back.
	status int
	// command is set once the command line has been understood.
	command *cobra.Command
	args    []string
	full    Full

	// mu guards the trails and the backend, which a server's calls share. first is the one opened first.
	mu     sync.Mutex
	trails map[trail.Options]*trail.Trail
	first  *trail.Trail
	chosen cordon.Backend
	// database is a server's PostgreSQL.
	database *trail.Trail
}

// Main runs the command line and returns the exit status.
func Main(args []string) int { return Full{}.Main(args) }

// Main is [Main] with these parts.
func (f Full) Main(args []string) int {
	if status, taken := startInside(args); taken {
		return status
	}
	a := &app{args: args, full: f, trails: map[trail.Options]*trail.Trail{}}
	if status, handled := a.insideAgent(); handled {
		return status
	}
	warmUp(args)
	defer a.closeTrails()
	defer a.closeBackend()
	root := a.root()
	root.SetArgs(args)
	if len(args) > 0 && args[0] == "completion" {
		requireShellName(root, args)
	}

	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return a.status
	}
	if a.command == nil {
		// Parsing failed, perhaps before it came to --json.
		a.json = a.json || hasJSONFlag(args)
		err = usage(cmd, "%s", err)
	}
	a.report(explainNested(err))
	return exitRefused
}

// hasJSONFlag looks only at Cordon's own arguments, which end at "--".
func hasJSONFlag(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json")
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "cordon",
		Short: "Run a command inside a boundary, and see exactly what was blocked",
		Example: `  cordon run -- make test            run a program in this workspace
  cordon run --json -c 'echo x >~/f'  get the denials as JSON
  cordon elevate RUN                  run it once more with just what it needed
  cordon runs                         see what has run`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			a.command = cmd
			statedir.Sweep(trail.DefaultDir()) // a killed Cordon may have left a stored skill's files
			a.tidyPreviews(cmd.Context())
		},
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON document")
	root.AddCommand(a.runCommand())
	// Making the other commands would add to the start of every run.
	switch {
	case len(a.args) > 0 && a.args[0] == "run":
	case len(a.args) > 0 && a.args[0] == "hook":
		root.AddCommand(a.hookCommand())
	default:
		root.AddCommand(a.otherCommands()...)
	}
	return root
}

func (a *app) report(err error) {
	refusal := asRefusal(err)
	if a.json {
		_ = writeJSON(os.Stdout, documentOf(err)) // nowhere left to report to
		return
	}
	if a.command != nil {
		notice("%s", textfmt.Line(refusal.Message))
	} else {
		notice("%s", textfmt.Lines(refusal.Message)) // it may list suggestions
	}
	if refusal.Hint != "" {
		fmt.Fprintf(os.Stderr, "  %s\n", textfmt.Line(refusal.Hint))
	}
}
