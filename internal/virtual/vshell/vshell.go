// Package vshell runs commands in gbash, over a [vlink.View]. It is the only package
// that names gbash, which is alpha and pinned to one commit.
package vshell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ewhauser/gbash"
	"github.com/ewhauser/gbash/commands"
	gbfs "github.com/ewhauser/gbash/fs"
	"github.com/ewhauser/gbash/policy"
	"github.com/ewhauser/gbash/shell/analysis"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
)

// Path is where the programs are.
const Path = "/usr/bin:/bin"

// A Call is one start of a program. The view has its streams.
type Call struct {
	vlink.View
	Args, Env []string
	Dir       string
}

// A Program returns its exit status.
type Program func(context.Context, Call) int

// Limits are for a whole run, with the shells that it starts.
type Limits struct {
	// Rounds is for each loop.
	Rounds, Commands int64
	// Programs is how many may run at once, and Variable the most bytes in one.
	Programs, Variable int64
}

// A Shell is for one run.
type Shell struct {
	Limits Limits
	// Programs adds to gbash's own.
	Programs map[string]Program
	// Exceeded and Broke must end the run's context before they return.
	Exceeded func(cordon.Limit)
	Broke    func(reason string)

	files *vlink.Client
	alive context.Context

	commands, running, checks, exits atomic.Int64
	hasJobs                          atomic.Bool
	// loops has the rounds so far, by the first statement of a loop's body.
	loops sync.Map
}

// Run returns a command's exit status. It may end its goroutine in place of
// returning, and may outlast ctx, so it needs a goroutine of its own.
func (s *Shell) Run(ctx context.Context, call Call) int {
	defer s.survive()
	s.files, s.alive = call.Client, ctx
	registry := s.registry()
	_ = registry.Register(s.wrap(startOnce(call)))
	for _, name := range registry.Names() {
		call.AddFile("/bin/"+name, 0o755, "# gbash virtual command stub: "+name+"\n")
	}
	call.AddFile("/usr/bin", fs.ModeSymlink|0o777, "../bin")
	factory := gbfs.FactoryFunc(func(context.Context) (gbfs.FileSystem, error) { return files{call.Client}, nil })
	// With no client for the network, gbash has no curl.
	runtime, err := gbash.New(
		gbash.WithFileSystem(gbash.CustomFileSystem(factory, call.Dir)),
		gbash.WithRegistry(registry),
		gbash.WithPolicy(open{s}),
		gbash.WithAnalysisObserver(analysis.ObserverFunc(s.observe)),
	)
	if err != nil {
		s.Broke(err.Error())
		return 0
	}
	s.commands.Store(-2) // the starter, and what it starts
	result, err := runtime.Run(starting(ctx, "bash"), &gbash.ExecutionRequest{
		Script: "/bin/" + starter, WorkDir: call.Dir, Stdin: call.Stdin, Stdout: call.Stdout, Stderr: call.Stderr,
	})
	if err != nil {
		return complain(call.Stderr, call.Args[0], err)
	}
	return result.ExitCode
}

func (s *Shell) registry() *commands.Registry {
	own, all := gbash.DefaultRegistry(), commands.NewRegistry()
	for _, name := range own.Names() {
		switch command, _ := own.Lookup(name); name {
		case "zsh", "mksh", "bats": // they would be this same shell under another name
		case "cat":
			_ = all.Register(s.wrap(buffered(command)))
		default:
			_ = all.Register(s.wrap(command))
		}
	}
	for name, program := range s.Programs {
		_ = all.Register(s.wrap(commands.DefineCommand(name, func(ctx context.Context, inv *commands.Invocation) error {
			call := Call{View: callerOf(ctx).view, Args: append([]string{name}, inv.Args...), Dir: inv.Cwd}
			for _, variable := range slices.Sorted(maps.Keys(inv.Env)) {
				call.Env = append(call.Env, variable+"="+inv.Env[variable])
			}
			if code := program(ctx, call); code != 0 && ctx.Err() == nil {
				return &commands.ExitError{Code: code}
			}
			return ctx.Err()
		})))
	}
	return all
}

func complain(stderr io.Writer, program string, err error) int {
	fmt.Fprintf(stderr, "%s: %v\n", program, err)
	return 1
}

// open is gbash's policy. The file system and the watcher do the enforcing.
type open struct{ shell *Shell }

func (open) AllowCommand(context.Context, string, []string) error { return nil }
func (open) SymlinkMode() policy.SymlinkMode                      { return policy.SymlinkFollow }

func (o open) AllowBuiltin(_ context.Context, name string, args []string) error {
	if name == "eval" {
		o.shell.checkNesting(strings.Join(args[1:], " "))
	}
	return nil
}

func (open) AllowPath(_ context.Context, action policy.FileAction, target string) error {
	// A script would make keys of it.
	if action == policy.FileActionRead && target == "/dev/urandom" {
		return errors.New("this shell's /dev/urandom is not random; read /dev/random")
	}
	return nil
}

// Limits keeps gbash's own copy of the output small: nothing reads it.
func (open) Limits() policy.Limits {
	return policy.Limits{MaxStdoutBytes: 1, MaxStderrBytes: 1, MaxFileBytes: 256 << 20}
}
