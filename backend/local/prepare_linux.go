package local

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/observer"
	"github.com/cordon-run/cordon/internal/linux/stdio"
	"github.com/cordon-run/cordon/internal/policy/access"
)

func refuse(gate cordon.Gate, hint, format string, args ...any) error {
	return &cordon.Refusal{Gate: gate, Message: fmt.Sprintf(format, args...), Hint: hint}
}

// landlockABI returns the version to enforce with, or the refusal of this host.
func (b *backend) landlockABI() (int, error) {
	abi := landlock.ABI()
	if b.maxABI != 0 {
		abi = min(abi, b.maxABI)
	}
	if finding := hostcheck.Landlock(abi); !finding.OK {
		return 0, refuse(cordon.GatePolicy, finding.Hint, "%s", finding.Detail)
	}
	return abi, nil
}

func (b *backend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	return b.PrepareLayered(ctx, cmd, policy, nil)
}

func (b *backend) prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step, bare bool) (cordon.Prepared, error) {
	abi, err := b.landlockABI()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case len(cmd.Args) == 0:
		return nil, refuse(cordon.GateArguments, "set Command.Args", "there is no program to run")
	case err != nil:
		return nil, err
	case bare && len(layers) > 0:
		return nil, mounts.ErrNoNamespaces
	}
	if err := access.Validate(policy); err != nil {
		return nil, err
	}
	r := &run{cmd: cmd, limits: access.WithDefaults(policy.Limits)}
	if r.streams, err = stdio.Open(cmd, r.limits); err != nil {
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	c := &cell{cmd: cmd, policy: policy, abi: abi, kinds: r.streams.Kinds, layers: layers}
	c.policy.Files.Seal = slices.Concat(policy.Files.Seal, []string{b.state})
	if bare {
		c.bare = &observer.Bare{OwnProcesses: b.forTenants}
	}
	if r.inside = c; policy.Sandbox != "" {
		r.inside = newRemote(ctx, c)
	}
	terminal, err := r.inside.build(b.state, r.streams.Files)
	if err == nil {
		err = r.streams.Attach(terminal)
	} else {
		_ = unix.Close(terminal) // it may be -1
	}
	if err == nil {
		return r, nil
	}
	if _ = r.Close(); errors.Is(err, errNoListener) {
		policy.Ask = false
		return b.prepare(ctx, cmd, policy, layers, bare)
	}
	if failed, ok := errors.AsType[noNamespaces](err); ok && !bare && b.lacksNamespaces(abi) {
		return b.prepare(ctx, cmd, policy, layers, true)
	} else if ok {
		return nil, failed.error
	}
	return nil, err
}
