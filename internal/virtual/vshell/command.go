package vshell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ewhauser/gbash/commands"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
)

// A caller is who makes a call on the file system.
type caller struct {
	view vlink.View
	inv  *commands.Invocation
	// layingOut is set while gbash starts a shell. It then fills each folder on
	// PATH with stubs, which must not land in the workspace.
	layingOut atomic.Bool
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller {
	if c, ok := ctx.Value(callerKey{}).(*caller); ok {
		return c
	}
	return new(caller)
}

func starting(ctx context.Context, program string) context.Context {
	c := &caller{view: vlink.View{Program: program}}
	c.layingOut.Store(true)
	return context.WithValue(ctx, callerKey{}, c)
}

// With one of these set, gbash would resolve symlinks on the host, for its own tests.
var compatVariables = []string{"GBASH_COMPAT_ROOT", "abs_top_builddir", "abs_top_srcdir"}

// wrap makes one of gbash's commands behave more like a process.
func (s *Shell) wrap(command commands.Command) commands.Command {
	name := command.Name()
	return commands.DefineCommand(name, func(ctx context.Context, inv *commands.Invocation) error {
		defer s.survive()
		defer s.running.Add(-1)
		if s.running.Add(1) > s.Limits.Programs+1 { // and the starter
			s.Exceeded(cordon.LimitProcesses)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for _, variable := range compatVariables {
			delete(inv.Env, variable)
		}
		if name == "tar" && len(inv.Args) > 0 && !strings.HasPrefix(inv.Args[0], "-") {
			inv.Args[0] = "-" + inv.Args[0] // as in tar czf
		}
		inv.Stdout, inv.Stderr = s.bounded(inv.Stdout), s.bounded(inv.Stderr)
		s.wrapStarts(name, inv)
		defer interruptReads(ctx, inv.Stdin)()
		view := vlink.View{Client: s.files, Program: name, Stdin: inv.Stdin, Stdout: inv.Stdout, Stderr: inv.Stderr}
		c := &caller{inv: inv, view: view}
		err := commands.RunCommand(context.WithValue(ctx, callerKey{}, c), command, inv)
		if err == nil || ctx.Err() != nil {
			return err
		}
		return status(name, inv.Stderr, err)
	})
}

// wrapStarts has what a command starts write straight to its streams. gbash would hold all back until the end.
func (s *Shell) wrapStarts(name string, inv *commands.Invocation) {
	exec, interact := inv.Exec, inv.Interact
	inv.Exec = func(ctx context.Context, request *commands.ExecutionRequest) (*commands.ExecutionResult, error) {
		s.checkNesting(request.Script)
		s.checkStack()
		if len(request.Command) > 0 {
			s.count(&s.commands, s.Limits.Commands)
		}
		if request.Stdout == nil {
			request.Stdout = inv.Stdout
		}
		if request.Stderr == nil {
			request.Stderr = inv.Stderr
		}
		result, err := exec(starting(ctx, name), request)
		if result != nil {
			result.Stdout, result.Stderr = "", ""
		}
		return result, err
	}
	inv.Interact = func(ctx context.Context, request *commands.InteractiveRequest) (*commands.InteractiveResult, error) {
		return interact(starting(ctx, name), request)
	}
}

// interruptReads lets timeout(1) end a command that waits for input.
func interruptReads(ctx context.Context, stdin io.Reader) (stop func()) {
	input, ok := stdin.(interface{ SetReadDeadline(time.Time) error })
	if !ok {
		return func() {}
	}
	set := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		_ = input.SetReadDeadline(time.Now())
		close(set)
	})
	return func() {
		if !cancel() {
			<-set
			_ = input.SetReadDeadline(time.Time{})
		}
	}
}

// status gives any error an exit status, as gbash would end the whole script for
// one with none. It prints the errors of the file system, which gbash leaves unsaid.
func status(name string, stderr io.Writer, err error) error {
	_, said := commands.DiagnosticMessage(err)
	_, hasCode := commands.ExitCode(err)
	switch pathErr, ofFile := errors.AsType[*fs.PathError](err); {
	case errors.Is(err, io.ErrClosedPipe):
		return &commands.ExitError{Code: 141}
	case !hasCode:
		return &commands.ExitError{Code: complain(stderr, name, err)}
	case ofFile && !said:
		complain(stderr, name, fmt.Errorf("%s: %w", pathErr.Path, pathErr.Err))
	}
	return err
}
