package opensandbox

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Prepare reads the command's input to its end, gets a sandbox and uploads the
// files. It starts nothing there. With reuse it first waits for its turn.
func (b *Backend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	r, err := b.plan(cmd, policy)
	err = cmp.Or(ctx.Err(), err)
	if err != nil {
		return nil, err
	}
	preparing, stop := untilSignal(ctx, cmd.Signals)
	err = r.prepare(preparing)
	if signal := stop(); signal != 0 {
		err = cordon.GateEnabled.Refuse("run the command again", "%s came before the command had started", endings[signal])
	}
	if err != nil {
		_ = r.Close() // its lifetime ends the sandbox otherwise
		return nil, err
	}
	return r, nil
}

// plan makes every refusal that needs no server.
func (b *Backend) plan(cmd cordon.Command, policy cordon.Policy) (*run, error) {
	switch {
	case b.unfit != nil:
		return nil, b.unfit
	case len(cmd.Args) == 0:
		return nil, cordon.GateArguments.Refuse("set Command.Args", "there is no program to run")
	case slices.ContainsFunc(cmd.Env, malformed) || strings.ContainsRune(strings.Join(cmd.Args, cmd.Dir)+cmd.Dir, 0):
		return nil, cordon.GateArguments.Refuse("pass binary data on standard input",
			"an argument or variable holds a NUL byte, or a variable is not NAME=VALUE")
	}
	folders, err := undo.Folders(backendName, cmd, policy)
	if err != nil {
		return nil, err
	}
	r := &run{Backend: b, folders: placed(folders), limits: access.WithDefaults(policy.Limits)}
	r.limits.Timeout = min(cmp.Or(r.limits.Timeout, b.options.Timeout), b.options.Timeout)
	r.owner = ownerOf(r.folders, policy.Files)
	r.spec, err = specFor(policy)
	if err != nil {
		return nil, err
	}
	moves := filetree.Moves{}
	for _, f := range r.folders {
		holdsIt := func(outer filetree.Folder) bool { return outer.Path != f.Path && paths.Within(f.Path, outer.Path) }
		if slices.ContainsFunc(folders, holdsIt) {
			return nil, filetree.Cannot(backendName, "files.copies", f.Path+" lies in another folder that is copied")
		}
		moves[f.Path] = b.options.WorkDir + "/" + f.place
	}
	r.cmd, err = moves.Command(cmd, policy, folders[0].Path)
	if err != nil {
		return nil, err
	}
	r.cmd.Env = b.environment(r.cmd.Env, policy)
	for _, entry := range r.cmd.Env {
		if name, value, _ := strings.Cut(entry, "="); b.options.holdsKey(value) {
			return nil, cordon.GateArguments.Refuse(
				"do not pass it on: a command with the key could start sandboxes with no policy",
				"the variable %.80q holds the OpenSandbox API key", strings.ReplaceAll(name, b.options.APIKey, ""))
		}
	}
	return r, nil
}

// environment puts the configured variables over those that come from the
// caller by the policy alone, and under the command's own.
func (b *Backend) environment(given []string, policy cordon.Policy) []string {
	caller := account.Of(policy.Host)
	var inherited, own []string
	for _, entry := range given {
		name, value, _ := strings.Cut(entry, "=")
		if value == caller.Getenv(name) && environ.Allowed(name, policy.Env) {
			inherited = append(inherited, entry)
		} else {
			own = append(own, entry)
		}
	}
	return environ.Build(nil, nil, slices.Concat(inherited, b.options.Env, own))
}

func (r *run) prepare(ctx context.Context) error {
	defer func() {
		for _, f := range r.folders {
			f.held.drop()
		}
	}()
	input, err := r.readInput(ctx)
	if err == nil {
		err = r.list(ctx)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	r.box, err = r.obtain(ctx, r.spec, r.owner)
	if err != nil {
		return r.server.explain(ctx, "start a sandbox", err, false)
	}
	r.reused = r.box.owner != ""
	r.sent, err = r.box.send(ctx, r.folders)
	if err == nil {
		err = r.box.put(ctx, "input", bytes.NewReader(input))
	}
	if err != nil {
		return r.server.explain(ctx, "take the files", err, false)
	}
	return nil
}

// list waits for the run's turn, and lists the folders. The runner has just checked a
// skill's copy, which the run ahead may yet change, so copies are held as they are now.
func (r *run) list(ctx context.Context) (err error) {
	r.hasTurn = r.options.Reuse && r.turn.try()
	if r.options.Reuse && !r.hasTurn {
		for i := range r.folders[1:] {
			if err := r.folders[1+i].hold(ctx); err != nil {
				return err
			}
		}
		if err := r.turn.take(ctx); err != nil {
			return err
		}
		r.hasTurn = true
	}
	// The copies first, for the same reason.
	for i := len(r.folders) - 1; i >= 0 && err == nil; i-- {
		if f := &r.folders[i]; f.held == nil {
			f.entries, err = f.Scan(ctx)
		}
	}
	return err
}
