package worker

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/environ"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/stage"
	"github.com/cordon-run/cordon/internal/workerwire"
)

// A run is the requester's side of one command.
type run struct {
	*talk
	backend *Backend
	cmd     cordon.Command
	policy  cordon.Policy
	rules   *access.Rules
	// ceiling is the policy's, resolved before the command could change anything.
	ceiling cordon.Grant
	hello   workerwire.Hello
	request workerwire.Request
	// folders is nil if the worker shares this host's files.
	folders []stage.Folder

	// These are set once the worker is ready.
	digests workerwire.Digests
	limits  cordon.Limits
	back    stage.Moves
}

// Prepare has the worker build the boundary, and checks that it is for this very request.
func (b *Backend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	switch _, err := b.transport(); {
	case err != nil:
		return nil, err
	case len(cmd.Args) == 0:
		return nil, refuse(cordon.GateArguments, "set Command.Args", "there is no program to run")
	case policy.Sandbox != "":
		return nil, stage.Cannot(name, "sandbox", "it has no lasting sandboxes")
	}
	policy.Ask, policy.Files.Seal = false, slices.Concat(policy.Files.Seal, []string{b.state})
	r := &run{backend: b, cmd: cmd, policy: policy}
	r.request.Input = cmd.Stdin != nil
	r.request.Merged = cmd.Stdout != nil && reflect.ValueOf(cmd.Stdout).Comparable() && cmd.Stdout == cmd.Stderr

	ctx, settle := untilSignal(ctx, cmd.Signals)
	err := r.prepare(ctx)
	if cause := settle(); cause != nil {
		err = cause
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// untilSignal lets Ctrl-C end the wait for a worker that is busy or far away.
func untilSignal(ctx context.Context, signals <-chan os.Signal) (_ context.Context, settle func() error) {
	ctx, cancel := context.WithCancelCause(ctx)
	settled, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for signals != nil {
			select {
			case signal, open := <-signals:
				if !open {
					return
				} else if asksToEnd(signal) {
					cancel(refuse(cordon.GateEnabled, "run the command again", "a signal came before the worker was ready"))
				}
			case <-settled:
				return
			}
		}
	}()
	return ctx, func() error {
		close(settled)
		<-done // the next signal is the command's
		defer cancel(nil)
		if _, signaled := context.Cause(ctx).(*cordon.Refusal); signaled { //nolint:errorlint // as it was given
			return context.Cause(ctx)
		}
		return ctx.Err()
	}
}

func (r *run) prepare(ctx context.Context) (err error) {
	describe := r.describeCopy
	if r.backend.shared {
		describe = r.describeShared
	}
	if err := describe(ctx); err != nil {
		return err
	}
	r.ceiling = resolvedCeiling(r.policy.Ceiling, r.rules)
	var welcome *workerwire.Welcome
	if r.talk, welcome, err = r.backend.greet(ctx, r.hello); err != nil {
		return err
	}
	bindings, files := r.backend.known.hold(r.hello, welcome.Bindings), r.request.Folders
	if r.backend.shared {
		if files = scriptsIn(&r.request); r.isScript() {
			if err := r.pinInterpreter(bindings); err != nil {
				return err
			}
		}
	}
	return r.within(ctx, r.backend.waits.files, func() error {
		m, err := r.ask(workerwire.Message{Request: &r.request})
		if err == nil && m.Want != nil && r.folders != nil {
			if err = r.upload(m.Want.Sums); err == nil {
				m, err = r.next()
			}
		}
		if err != nil {
			return err
		}
		return r.accept(m.Ready, files, bindings)
	})
}

// accept is the checks before the start.
func (r *run) accept(ready *workerwire.Ready, files [][]stage.Entry, bindings []workerwire.Binding) error {
	if ready == nil {
		return r.outOfTurn()
	}
	if len(ready.Places) != len(r.folders) || slices.ContainsFunc(ready.Places, func(place string) bool {
		return !path.IsAbs(place) || path.Clean(place) != place || place == "/" || len(place) > maxText
	}) {
		return r.fail(cordon.FailureGarbled, "the worker names no sound place for the files")
	}
	if r.folders != nil {
		r.back = stage.Moves{ready.Places[0]: r.rules.Workspace}
	}
	r.digests, r.limits = planFor(&r.request, ready.Places).digests(files, bindings), ready.Limits
	if err := r.compare(ready.Digests); err != nil {
		return err
	}
	r.limits.MaxOutput = access.WithDefaults(r.policy.Limits).MaxOutput
	return r.checkLimits()
}

// describeShared makes the request for a worker that sees this host's files.
func (r *run) describeShared(context.Context) (err error) {
	if r.rules, err = access.Compile(r.policy, r.cmd.Env); err != nil {
		return err
	}
	r.request.Command = cordon.Command{Args: slices.Clone(r.cmd.Args), Dir: r.cmd.Dir, Env: r.cmd.Env, ID: r.cmd.ID}
	r.request.Policy, r.request.Environ, r.request.Umask = r.policy, os.Environ(), ownUmask()
	r.request.Policy.Workspace = r.rules.Workspace
	if program := r.cmd.Args[0]; r.isScript() || slices.Contains(usualInterpreters, program) {
		search := environ.Get(r.cmd.Env, "PATH")
		if search == "" {
			search = systemPath
		}
		r.hello.Names, r.hello.Search = []string{program}, keepDirs(search, r.installed)
	}
	return nil
}

func (r *run) isScript() bool {
	return len(r.policy.Files.Copies) > 0 && environ.Get(r.cmd.Env, "CORDON_SKILL") != "" && !strings.Contains(r.cmd.Args[0], "/")
}

// installed reports whether the command sees a file, and no command could have put it there.
func (r *run) installed(path string) bool {
	real, links, err := new(paths.Resolver).Resolve(path)
	open := func(path string) bool { return r.rules.At(path).Write || paths.Within(path, r.rules.Workspace) }
	return err == nil && r.rules.At(real).ShowsHost() && !open(real) && !slices.ContainsFunc(links, func(link paths.Link) bool { return open(link.Path) })
}

// pinInterpreter keeps a granted script from a program of that name in the workspace, as the local backend does.
func (r *run) pinInterpreter(bindings []workerwire.Binding) error {
	binding := bound(bindings, r.cmd.Args[0])
	if binding == nil || !r.installed(binding.Path) {
		return refuse(cordon.GateInterpreter, "install it in a folder on PATH that commands cannot write to", "the script needs %.200s, which was not found", r.cmd.Args[0])
	}
	r.request.Command.Args[0] = binding.Path
	return nil
}

const systemPath = "/usr/local/bin:/usr/bin:/bin"

func keepDirs(search string, keep func(dir string) bool) string {
	dirs := slices.DeleteFunc(filepath.SplitList(search), func(dir string) bool { return !filepath.IsAbs(dir) || !keep(dir) })
	return strings.Join(dirs, string(filepath.ListSeparator))
}
