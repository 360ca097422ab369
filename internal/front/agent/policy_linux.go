package agent

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Variable has the directory of the [Home], for a hook that `cordon init` has installed.
const Variable = "CORDON_AGENT"

// Protected lists what neither the agent nor its commands may change, besides what every policy protects.
func (p *Profile) Protected() []string {
	if p.Path == "" {
		return p.Protect
	}
	return append(slices.Clone(p.Protect), paths.QuoteGlob(p.Path))
}

// ReadOnly reports whether the person has set the agent's own sandbox, which is turned off, to change nothing.
func (h *Home) ReadOnly() bool {
	for source, value := range h.ReadOnlyIf {
		if h.lookUp(source, "*").value == value {
			return true
		}
	}
	return false
}

// Widen returns the agent's own policy. hidden lists the patterns that the person hides, which stay hidden.
func (h *Home) Widen(ctx context.Context, policy cordon.Policy, hidden []string) cordon.Policy {
	if h.ReadOnly() {
		policy.Mode = cordon.ModeReadOnly
	}
	grant := cordon.Grant{
		Read:    []string{h.Dir},
		Write:   slices.Concat(h.writable(), h.Write),
		Hosts:   slices.Concat(h.Hosts, h.keys.hosts),
		Sockets: []string{path.Join(h.Dir, socketName)},
	}
	var granted []string
	for _, name := range slices.Concat(policy.Files.Write, h.Write) {
		granted = append(granted, paths.Canonical(paths.Expand(name, h.person.Home(), policy.Workspace)))
	}
	for _, p := range h.places {
		if p.isReplaced() && !p.isCache() {
			h.linkGranted(p, granted)
		}
		for _, name := range p.settings() {
			setting := path.Join(p.real, name)
			closes := func(pattern string) bool { return access.Closes(policy, pattern, setting) }
			if !slices.ContainsFunc(hidden, closes) {
				grant.Read = append(grant.Read, setting)
				policy.Files.Protect = append(slices.Clip(policy.Files.Protect), paths.QuoteGlob(setting))
			}
		}
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(h.keys.named))) {
		grant.Hosts = append(grant.Hosts, privateAddresses(ctx, host)...)
	}
	policy = access.Widen(policy, cordon.Grant{}.Plus(grant))
	policy.Network.Requests = slices.Concat(policy.Network.Requests, h.Requests, h.keys.requests)
	policy.Files.Protect = slices.Concat(policy.Files.Protect, h.Protected())
	policy.Env = slices.Concat(policy.Env, terminalVariables, h.Pass)
	// Tools list each directory above their own, in search of a project.
	above := cordon.Noise{Op: cordon.OpRead, Target: paths.QuoteGlob(path.Dir(h.Dir))}
	policy.Ignore = slices.Concat(policy.Ignore, h.Ignore, []cordon.Noise{above})
	return policy
}

// terminalVariables are those by which a program learns what its terminal can do.
var terminalVariables = []string{
	"TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORFGBG", "VTE_VERSION", "KITTY_WINDOW_ID",
	"WT_SESSION", "TERMINAL_EMULATOR",
}

func (h *Home) writable() []string {
	writable := []string{h.ownPath("")}
	for _, p := range h.places {
		writable = append(writable, p.statePaths()...)
	}
	return writable
}

// Env returns the variables to set. They come after any that the person passes, so that no key is among them.
func (h *Home) Env() []string {
	env := []string{Variable + "=" + h.Dir}
	for _, name := range slices.Sorted(maps.Keys(h.Set)) {
		env = append(env, name+"="+h.fill(h.Set[name], asItIs))
	}
	for _, p := range h.places {
		top, _, _ := strings.Cut(p.own, "/")
		if p.isReplaced() {
			env = append(env, p.Variable+"="+h.ownPath(top))
		} else if moved := h.person.Getenv(p.Variable); moved != "" {
			env = append(env, p.Variable+"="+moved)
		}
	}
	return append(env, h.keys.env...)
}

// extras is what the run has besides its policy.
func (h *Home) extras() *boundary.Agent {
	extras := &boundary.Agent{Secrets: h.keys.bindings, Shown: map[string][]byte{}}
	extras.Home, extras.MakesWorktrees = h, h.Hook == "claude"
	for _, p := range h.places {
		for _, state := range p.statePaths() {
			extras.SharedState = append(extras.SharedState, paths.Canonical(state))
		}
	}
	extras.State = append(slices.Clone(extras.SharedState), h.ownPath(""))
	// A status line or a hook may read these where they usually are.
	for _, c := range h.copies {
		if c.exists {
			extras.Shown[paths.Canonical(c.real)] = c.shown
		}
	}
	return extras
}
