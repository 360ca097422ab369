package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/egress"
	"github.com/cordon-run/cordon/internal/hostcheck"
	"github.com/cordon-run/cordon/internal/landlock"
	"github.com/cordon-run/cordon/internal/observer"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/private"
	"github.com/cordon-run/cordon/internal/sandboxinit"
	"github.com/cordon-run/cordon/internal/streams"
)

// A run is one command in its sandbox.
type run struct {
	cmd    cordon.Command
	policy cordon.Policy
	abi    int
	scope  observer.Scope
	// missing is [cordon.Enforcement.Missing].
	missing []string

	rules    *access.Rules
	folders  *private.Folders
	streams  *streams.Streams
	sandbox  *sandboxinit.Sandbox
	boundary *sandboxinit.Boundary
	gateway  *egress.Gateway

	started bool
	closing sync.Once
}

// errNoListener means that no call can wait here, so Landlock must be drawn as usual.
var errNoListener = errors.New("no listener")

func refuse(gate cordon.Gate, hint, format string, args ...any) error {
	return &cordon.Refusal{Gate: gate, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func (b *backend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	r := &run{cmd: cmd, policy: policy, abi: landlock.ABI(), missing: []string{}}
	if b.maxABI != 0 {
		r.abi = min(r.abi, b.maxABI)
	}
	switch finding := hostcheck.Landlock(r.abi); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(cmd.Args) == 0:
		return nil, refuse(cordon.GateArguments, "set Command.Args", "there is no program to run")
	case !finding.OK:
		return nil, refuse(cordon.GatePolicy, finding.Hint, "%s", finding.Detail)
	}
	r.policy.Files.Seal = slices.Concat(policy.Files.Seal, []string{b.state})
	if err := r.build(b.state); err != nil {
		if _ = r.Close(); r.asks() && errors.Is(err, errNoListener) {
			policy.Ask = false
			return b.Prepare(ctx, cmd, policy)
		}
		return nil, err
	}
	return r, nil
}

func (r *run) build(state string) (err error) {
	// First, so that the new process starts up while the plan is being made.
	var spawnErr error
	r.sandbox, spawnErr = sandboxinit.Spawn()
	if r.rules, err = access.Compile(r.policy, r.cmd.Env); err != nil {
		return err
	}
	if spawnErr != nil {
		return cannotEnforce(spawnErr)
	}
	r.policy.Limits = access.WithDefaults(r.policy.Limits)
	r.cmd.Dir = paths.Canonical(paths.Expand(cmp.Or(r.cmd.Dir, "."), r.rules.Home, r.rules.Workspace))
	if !paths.IsDir(r.rules.OnHost(r.cmd.Dir)) || !r.rules.At(r.cmd.Dir).ShowsHost() {
		return refuse(cordon.GateArguments, "start in the workspace", "%s is not a folder that the command can see", r.cmd.Dir)
	}
	if r.folders, err = private.Open(state, r.rules.Workspace); err != nil {
		return fmt.Errorf("make the private temp folder: %w", err)
	}
	if r.streams, err = streams.Open(r.cmd, r.policy.Limits); err != nil {
		return fmt.Errorf("open the command's streams: %w", err)
	}
	plan, err := r.plan()
	if err != nil {
		return err
	}
	boundary, err := r.sandbox.Build(plan, r.streams.Files)
	if err != nil {
		return cannotEnforce(err)
	}
	r.boundary = &boundary
	r.gateway, err = egress.Open(boundary.Sockets, r.rules.Pins, egress.UpstreamFrom(os.Getenv))
	if err = errors.Join(err, r.streams.Attach(boundary.Terminal)); err != nil {
		return err
	}
	if boundary.Listener < 0 {
		r.scope = observer.Nothing
	}
	if r.noteMissing(); r.scope == observer.Nothing && r.asks() {
		return errNoListener
	}
	if r.scope == observer.Nothing && len(r.rules.Hosts) > 0 {
		return refuse(cordon.GatePolicy, "run Cordon outside that sandbox, or allow no host",
			"this host cannot carry connections, as a sandbox around Cordon already watches its system calls")
	}
	return nil
}

func cannotEnforce(err error) error {
	hint := "`cordon doctor` shows what this host can enforce"
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSPC) {
		hint = hostcheck.NamespaceHint()
	}
	return refuse(cordon.GatePolicy, hint, "this host cannot enforce the boundary: %v", err)
}

func (r *run) noteMissing() {
	switch {
	case r.scope < observer.Writes || r.policy.Observe == cordon.ObserveOff:
		r.missing = append(r.missing, "denials", "changed")
	case r.scope < observer.Reads:
		r.missing = append(r.missing, "read-denials")
	}
	if r.asks() && len(r.rules.WriteCeiling()) > 0 {
		r.missing = append(r.missing, missingPipes)
	}
	if r.boundary.SkippedOverlay && !slices.Contains(r.missing, missingCaches) {
		r.missing = append(r.missing, missingCaches)
	}
}

func (r *run) Close() (err error) {
	r.closing.Do(func() {
		// Before the first process exits, or this one would be left to free its mounts.
		if b := r.boundary; b != nil {
			for _, fd := range []int{b.Root, int(b.Network), int(b.Listener)} {
				_ = unix.Close(fd) // -1 for one that it does not have
			}
		}
		if r.gateway != nil {
			r.gateway.Stop()
		}
		if r.sandbox != nil {
			err = r.sandbox.Close()
		}
		if r.streams != nil {
			err = errors.Join(err, r.streams.Close())
		}
		if r.folders != nil {
			err = errors.Join(err, r.folders.Close())
		}
	})
	return err
}
