package local

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/windows"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/windows/winacl"
	"github.com/cordon-run/cordon/internal/windows/winproc"
	"github.com/cordon-run/cordon/internal/windows/winpython"
)

func (b *backend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(cmd.Args) == 0:
		return nil, cordon.GateArguments.Refuse("set Command.Args", "there is no program to run")
	}
	if err := access.Validate(policy); err != nil {
		return nil, err
	}
	unconfined, err := prove()
	if err != nil {
		return nil, err
	}
	missing := slices.Concat(unconfined, []cordon.Guarantee{
		cordon.GuaranteeDenials,
		cordon.GuaranteeChanged,
		cordon.GuaranteeHostCaches,
		cordon.GuaranteeProtectedNames,
		cordon.GuaranteeSignals,
	})
	if err := admit(policy, unconfined); err != nil {
		return nil, err
	}
	if policy.RefuseMissing {
		return nil, access.RefuseMissing(missing)
	}
	r, err := build(b.state, cmd, policy)
	if err != nil {
		return nil, err
	}
	r.missing = missing
	return r, nil
}

// admit refuses what a token cannot hold. Every policy hides Cordon's state and closes some of the network.
func admit(policy cordon.Policy, unconfined []cordon.Guarantee) error {
	cannot := func(field string) error {
		return cordon.GatePolicy.Refuse("take it out of the policy, or use another backend",
			"on Windows the local backend cannot enforce %s", field)
	}
	unaccepted := func(what cordon.Guarantee) bool { return !slices.Contains(policy.AcceptUnconfined, string(what)) }
	switch {
	case slices.ContainsFunc(unconfined, unaccepted):
		list := `["` + textfmt.Join(unconfined, `", "`) + `"]`
		hint := "read docs/reference/windows.md; to accept that, put accept_unconfined = " + list +
			" in your own config, or set Policy.AcceptUnconfined"
		return cordon.RefuseHost(hint,
			"the policy hides files and closes the network, and Windows confines only writes: it leaves open %s",
			textfmt.Join(unconfined, ", "))
	case len(policy.Files.Copies) > 0:
		return cannot("files.copies, which a skill's script needs")
	case len(policy.Network.Resolve) > 0:
		return cannot("network.resolve")
	case access.InspectingField(policy) != "":
		return cannot(access.InspectingField(policy))
	case policy.Sandbox != "":
		return cannot("sandbox")
	}
	return nil
}

// build draws the boundary, and leaves the command suspended inside it.
func build(state string, cmd cordon.Command, policy cordon.Policy) (_ *run, err error) {
	r := &run{cmd: cmd, observe: policy.Observe, limits: access.WithDefaults(policy.Limits)}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Close())
		}
	}()
	policy.Files.Seal = slices.Concat(policy.Files.Seal, []string{state})
	r.rules, err = access.Compile(policy, cmd.Env)
	if err != nil {
		return nil, err
	}
	r.cmd.Dir = paths.Canonical(paths.Expand(cmd.Dir, r.rules.Home, r.rules.Workspace))
	if !paths.IsDir(r.cmd.Dir) {
		return nil, cordon.GateArguments.Refuse("start in the workspace", "%s is not a folder", r.cmd.Dir)
	}
	temp, hold, err := statedir.OpenTemp(state, r.rules.Workspace)
	if err != nil {
		return nil, fmt.Errorf("make the private temp folder: %w", err)
	}
	r.undo = append(r.undo, hold.Close)
	if err := r.fence(state, temp); err != nil {
		return nil, err
	}
	r.streams, err = openStreams(cmd, r.limits)
	if err != nil {
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	r.undo = append(r.undo, r.streams.close)
	spec := winproc.Spec{Args: cmd.Args, Dir: r.cmd.Dir, Streams: r.streams.theirs, Limits: r.limits}
	spec.Env, err = r.environment(temp)
	if err != nil {
		return nil, err
	}
	spec.Env, err = winpython.Install(state, spec.Env)
	if err != nil {
		return nil, fmt.Errorf("write Python's start-up module: %w", err)
	}
	for _, sid := range r.plan.SIDs {
		spec.SIDs = append(spec.SIDs, sid.String())
	}
	r.process, err = winproc.Start(spec)
	switch {
	case errors.Is(err, winproc.ErrNotFound), errors.Is(err, winproc.ErrNotRunnable):
		r.unstarted = err
	case err != nil:
		return nil, err
	default:
		r.undo = append(r.undo, r.process.Close)
	}
	return r, nil
}

func (r *run) fence(state, temp string) error {
	exists := func(path string) bool { return paths.Local(path) && paths.Exists(path) }
	r.plan = winacl.Draw(r.rules.Nodes, state, temp, winacl.Fresh(), exists)
	if len(r.plan.Absent) > 0 {
		return cordon.GatePolicy.Refuse("make it first, or allow its folder",
			"Windows can open only what exists on a drive, and %s does not", r.plan.Absent[0])
	}
	for _, e := range r.plan.Entries {
		if paths.Parent(e.Path) == "/" {
			return cordon.GatePolicy.Refuse("name the folders that the command needs",
				"the drive %s cannot be made writable", e.Path)
		}
	}
	r.undo = append(r.undo, r.letGo)
	for _, path := range r.plan.Held {
		held, err := winacl.Hold(path)
		if err != nil {
			return cordon.GatePolicy.Refuse("close the program that is using it", "%v", err)
		}
		r.held = append(r.held, held)
	}
	release, err := winacl.Open(state).Apply(r.plan)
	if err != nil {
		return cordon.GatePolicy.Refuse("writable and protected places must be your own, and on NTFS or ReFS", "%v", err)
	}
	r.undo = append(r.undo, release)
	return nil
}

// environment points tools at the private temp directory, and at caches in it.
func (r *run) environment(temp string) ([]string, error) {
	system, err := windows.GetSystemWindowsDirectory()
	env := environ.Set(r.cmd.Env, "SystemRoot", system) // sockets do not work without it
	for _, name := range []string{"TEMP", "TMP", "TMPDIR"} {
		env = environ.Set(env, name, filepath.Clean(temp))
	}
	if !r.rules.At(r.rules.Workspace).Write {
		env = environ.Set(env, "GIT_OPTIONAL_LOCKS", "0")
	}
	for _, cache := range r.rules.PortableCaches() {
		if !r.rules.At(paths.Join(cache.Dir)).WritesHost() {
			name, value := cache.Redirect(env, filepath.Join(temp, ".cordon-cache", cache.Name))
			env = environ.Set(env, name, value)
		}
	}
	return env, err
}
