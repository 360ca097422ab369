// Package tokens says what a server's tokens may name and do.
package tokens

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// The roles. Each may do all that the one before it may.
const (
	Agent    = "agent"
	Approver = "approver"
	Admin    = "admin"
)

// Roles lists them from the least.
var Roles = []string{Agent, Approver, Admin}

// Allows reports whether a token's role is at least the needed one.
func Allows(role, needed string) bool {
	has := slices.Index(Roles, role)
	return has >= 0 && has >= slices.Index(Roles, needed)
}

// NameHint says how a tenant or a workspace is named.
const NameHint = "use up to 64 lower-case letters, digits, dots, hyphens and underscores, with a letter or digit first"

// PlainName reports whether a name can be a directory's on any file system.
func PlainName(name string) bool {
	const first = "abcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > 64 {
		return false
	}
	return strings.Contains(first, name[:1]) && strings.Trim(name, first+".-_") == ""
}

// CheckTenant refuses a name that no token can have.
func CheckTenant(name string) error {
	if name == "local" {
		return cordon.GateArguments.Refuse("choose another name",
			"the tenant local is the command line's own, whose runs are not for a server to show")
	}
	if !PlainName(name) {
		return cordon.GateArguments.Refuse(NameHint, "%.80q cannot name a tenant", name)
	}
	return nil
}

// Check refuses a token that cannot be made.
func Check(t trail.Token) error {
	switch {
	case !slices.Contains(Roles, t.Role):
		return cordon.GateArguments.Refuse("use "+strings.Join(Roles, ", "), "%.80q is not a role", t.Role)
	case len(t.Name) > 100:
		return cordon.GateArguments.Refuse("use up to 100 bytes", "the token's name is too long")
	case !t.Expires.IsZero() && (!t.Expires.After(time.Now()) || t.Expires.Year() > 9999):
		return cordon.GateArguments.Refuse("give a time that is yet to come",
			"a token cannot last until %s", t.Expires.Format(time.RFC3339))
	}
	return CheckTenant(t.Tenant)
}

// Holder names a token's holder in the audit trail.
func Holder(t trail.Token) string {
	if t.Name == "" {
		return t.Role + " token " + t.ID
	}
	return fmt.Sprintf("%s (%s token %s)", t.Name, t.Role, t.ID)
}
