// Package cli is the cordon command. It translates flags to the runner's terms
// and results to text, and decides nothing.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/binaries"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/mcp/host"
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

// Full holds what only cordon-full links. A command whose part is nil hands over to that binary.
type Full struct {
	MCP func(context.Context, host.Host) error
	// Backend makes any but the local one.
	Backend     func(stateDir string, settings config.Backends) (cordon.Backend, error)
	Worker      func(context.Context, Worker) error
	Serve       func(context.Context, Serve) error
	Postgres    func(url, stateDir string, options trail.Options) *trail.Trail
	SetUpPython func(ctx context.Context, stateDir string) (path string, err error)
}

// Main runs the command line and returns the exit status.
func Main(args []string) int { return Full{}.Main(args) }

// Main is [Main] with these parts.
func (f Full) Main(args []string) int {
	a := &app{args: args, full: f, trails: map[trail.Options]*trail.Trail{}}
	defer a.closeTrails()
	defer a.closeBackend()
	root := a.root()
	root.SetArgs(args)
	if len(args) > 0 && args[0] == "completion" {
		root.InitDefaultCompletionCmd(args...)
		if completion, _, err := root.Find(args[:1]); err == nil {
			completion.RunE = func(cmd *cobra.Command, _ []string) error {
				return usage(cmd, "choose bash, zsh, fish or powershell")
			}
		}
	}
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return a.status
	}
	if a.command == nil {
		if end := slices.Index(args, "--"); end >= 0 {
			args = args[:end]
		}
		a.json = a.json || slices.Contains(args, "--json")
		err = usage(cmd, "%s", err)
	}
	a.report(err)
	return exitRefused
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
	// Making the other commands would add to the start of every run.
	root.AddCommand(a.runCommand())
	if len(a.args) > 0 && a.args[0] == "run" {
		return root
	}
	root.AddCommand(a.elevateCommand(), a.approvalsCommand(), a.approveCommand(), a.denyCommand(), a.grantsCommand(),
		a.runsCommand(), a.showCommand(), a.tailCommand(), a.replayCommand(), a.exportRunCommand(), a.auditCommand(),
		a.skillCommand(), a.sandboxCommand(), a.mcpCommand(), a.serveCommand(),
		a.tokenCommand(), a.workerCommand(), a.virtualCommand(),
		a.policyCommand(), a.trustCommand(), a.doctorCommand(), a.cleanCommand())
	root.AddCommand(a.previewCommands()...)
	root.AddCommand(a.agentCommands()...)
	root.AddCommand(a.systemCommands()...)
	return root
}

// handOver runs the same command line in cordon-full, and returns only if it cannot.
func (a *app) handOver(cmd *cobra.Command) error {
	dropSpare()
	return &cordon.Refusal{
		Message: fmt.Sprintf("`%s` needs Cordon's second binary, and %v", cmd.CommandPath(), binaries.HandOver(a.args)),
		Hint:    "install both into one folder, from Cordon's source: go build -o DIR/ ./cmd/...",
	}
}

// release is set by the linker in a release's binaries.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "devel")
	}
	return "devel"
}

func usage(cmd *cobra.Command, format string, args ...any) *cordon.Refusal {
	return cordon.GateArguments.Refuse("see `"+cmd.CommandPath()+" --help`", format, args...)
}

func takes(count int, what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != count {
			return errors.New("give " + what)
		}
		return nil
	}
}

// asRefusal gives Cordon's own failure a refusal's shape, with no gate.
func asRefusal(err error) *cordon.Refusal {
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return refusal
	}
	if _, ok := errors.AsType[*cordon.Failure](err); ok {
		return &cordon.Refusal{Message: err.Error(), Hint: "check the backend's server; `cordon policy` shows its settings"}
	}
	if trail.Corrupt(err) {
		return &cordon.Refusal{Message: err.Error(), Hint: trail.New(trail.DefaultDir(), trail.Options{}).Hint(err)}
	}
	return &cordon.Refusal{Message: err.Error(), Hint: "`cordon doctor` checks this host and the state folder"}
}

type errorDocument struct {
	Error   *cordon.Refusal `json:"error"`
	Failure *cordon.Failure `json:"failure,omitempty"`
}

func documentOf(err error) errorDocument {
	failure, _ := errors.AsType[*cordon.Failure](err)
	return errorDocument{asRefusal(err), failure}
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

// newTrail makes one for each set of options, however often a server asks.
func (a *app) newTrail(options trail.Options) *trail.Trail {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.trails[options] == nil {
		a.trails[options] = trail.New(trail.DefaultDir(), options)
	}
	a.first = cmp.Or(a.first, a.trails[options])
	return a.trails[options]
}

func (a *app) trail() *trail.Trail {
	a.mu.Lock()
	first := a.first
	a.mu.Unlock()
	if first != nil {
		return first
	}
	return a.newTrail(trail.Options{})
}

func (a *app) closeTrails() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.trails {
		_ = s.Leave() // every write was committed
	}
	if a.database != nil {
		_ = a.database.Close() // the same
	}
}
