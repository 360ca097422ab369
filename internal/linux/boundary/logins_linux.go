package boundary

import (
	"fmt"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// lendsLogins is false for a run that is kept from the person's own things, as a server's tenants are.
func (b *Boundary) lendsLogins() bool {
	return b.spec.Command.Secrets == nil && access.LendsLogins(b.spec.Policy)
}

// findGitLogins runs nothing.
func (b *Boundary) findGitLogins() *secrets.GitLogins {
	if !b.lendsLogins() {
		return nil
	}
	return secrets.FindGitLogins(b.outside(), b.spec.Policy.Network, b.spec.Command, b.asks())
}

func (b *Boundary) outside() secrets.Outside {
	return secrets.Outside{Rules: b.rules, Project: b.spec.Policy.Files.MovedFrom}
}

// pushRule is [broker.Config.PushRule].
func (b *Boundary) pushRule(url string, to hosts.Target) string {
	if !b.lendsLogins() || !inspect.Available() {
		return ""
	}
	return secrets.PushRule(b.outside(), b.spec.Policy.Network, b.spec.Command.Env, url, to)
}

// bringsLateLogin reports whether a grant would bring a login that only a new run can have.
// Granted in place, the command would go on to ask for the files with all the person's logins.
func (b *Boundary) bringsLateLogin(grant cordon.Grant) bool {
	for _, rule := range grant.Requests {
		rules, _ := hosts.ParseRequests(rule) // the grant has been checked
		if secrets.IsPushRule(rule) && !b.inspects(rules.Hosts()) {
			return true
		}
	}
	return b.bringsSSHLogin(grant.Hosts)
}

// unsent are the logins that stay stand-ins, as the proxy could not be had.
type unsent struct {
	bindings []secrets.Binding
	why      *cordon.Refusal
}

// hints names those of them whose hosts the command has connected to.
func (u unsent) hints(connections []cordon.Connection) (hints []string) {
	for _, binding := range u.bindings {
		bound, _ := hosts.Parse(binding.Hosts...)
		for _, connection := range connections {
			const format = "%s got no login from %s: %s; %s"
			hint := textfmt.Line(fmt.Sprintf(format, connection.Host, binding.Name, u.why.Message, u.why.Hint))
			if bound.Covers(connection.Host) && !slices.Contains(hints, hint) {
				hints = append(hints, hint)
			}
		}
	}
	return hints
}
