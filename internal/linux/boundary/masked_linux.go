package boundary

import (
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// maskedBindings returns those for the stand-ins in masked files.
func (b *Boundary) maskedBindings() []secrets.Binding {
	return secrets.Masked(b.rules, b.spec.Secrets, b.mayLogInAt)
}

// mayLogInAt reports whether a login of the caller's files is bound to the HOST:PORT that its file names.
func (b *Boundary) mayLogInAt(host string) bool {
	target, err := hosts.ParseTarget(host)
	if err != nil || !b.lendsLogins() {
		return false
	}
	// What is inspected is settled now, so that goes for a host that may be granted in place too.
	return b.rules.Hosts.Allows(target) || b.asks() && b.rules.CouldGrantHost(host)
}

func (b *Boundary) maskedAuthorities() []string {
	return b.outside().MaskedAuthorities()
}

// stagedCopyHints is for what the broker could not stop, as where reads are not observed or the program is not git.
func stagedCopyHints(rules *access.Rules) (hints []string) {
	for _, path := range rules.MaskedAndStaged() {
		hints = append(hints, textfmt.Line(path+" is masked and has been staged, perhaps with its stand-ins; "+
			"take it out with `git rm --cached` and have git ignore it, or a checkout may overwrite its secrets"))
	}
	return hints
}
