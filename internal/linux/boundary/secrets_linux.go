package boundary

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// bindings returns every stand-in of the run. Any at all makes it start the proxy.
func (b *Boundary) bindings() []secrets.Binding {
	return slices.Concat(b.spec.Secrets, b.spec.Agent.bindings(), b.maskedBindings())
}

// startInspector does nothing for a run with no secret and no request rule.
func (b *Boundary) startInspector() error {
	b.git = b.findGitLogins()
	bindings, limited := append(b.git.Bindings(), b.bindings()...), b.rules.LimitedHosts()
	if len(bindings) == 0 && len(limited) == 0 {
		return nil
	}
	dir, err := b.dirs.ForRun()
	if err != nil {
		return fmt.Errorf("make a folder for the run's trust stores: %w", err)
	}
	trust, err := inspect.FindTrust(b.rules, b.spec.Command.Env, dir, b.maskedAuthorities())
	if err == nil {
		b.inspector, err = inspect.Start(limited, bindings, trust)
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		field := access.InspectingField(b.spec.Policy)
		if len(b.spec.Agent.bindings()) > 0 {
			field = "the agent's key or login as a secret"
		}
		if field == "" {
			b.git, b.unsent = nil, unsent{bindings, refusal}
			return nil // the policy asked for none of this
		}
		return cordon.GatePolicy.Refuse(refusal.Hint, "%s cannot be enforced: %s", field, refusal.Message)
	}
	return err
}

// inspects reports whether the requests to all these hosts are read. That is settled when the run starts.
func (b *Boundary) inspects(list hosts.List) bool {
	return len(list) == 0 || b.inspector != nil && b.inspector.Hosts.Includes(list)
}

func (b *Boundary) trustSteps() (steps []mounts.Step) {
	if b.inspector == nil {
		return nil
	}
	for _, store := range b.inspector.Trust.Stores {
		steps = append(steps, mounts.Step{Target: store.Path, Source: store.Copy})
	}
	return steps
}
