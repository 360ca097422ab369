package access

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// meets reports whether granting one target grants another too. A directory does not stand for what
// another rule closes inside it.
func (r *Rules) meets(op cordon.Op, granted, wanted string) bool {
	if granted == wanted {
		return true
	}
	if op != cordon.OpRead && op != cordon.OpWrite {
		return false
	}
	return paths.Within(wanted, granted) && r.Root(wanted) == r.Root(granted) && r.liftedAt(wanted) == r.liftedAt(granted)
}

// PartFor returns those of a grant's targets that meet any of the wanted ones.
func (r *Rules) PartFor(grant, wanted cordon.Grant) cordon.Grant {
	part := func(op cordon.Op, granted, wanted []string) []string {
		return slices.DeleteFunc(slices.Clone(granted), func(target string) bool {
			return !slices.ContainsFunc(wanted, func(other string) bool { return r.meets(op, target, other) })
		})
	}
	return cordon.Grant{
		Read:     part(cordon.OpRead, grant.Read, wanted.Read),
		Write:    part(cordon.OpWrite, grant.Write, slices.Concat(wanted.Write, wanted.Read)),
		Hosts:    part(cordon.OpConnect, grant.Hosts, wanted.Hosts),
		Sockets:  part(cordon.OpSocket, grant.Sockets, wanted.Sockets),
		Requests: part(cordon.OpRequest, grant.Requests, wanted.Requests),
		Env:      part(cordon.OpEnv, grant.Env, wanted.Env),
	}
}

// Meets reports whether a grant meets all the wanted targets.
func (r *Rules) Meets(grant, wanted cordon.Grant) bool {
	granted := ByOp(grant)
	granted[cordon.OpRead] = slices.Concat(grant.Read, grant.Write)
	for op, targets := range ByOp(wanted) {
		for _, target := range targets {
			if !slices.ContainsFunc(granted[op], func(other string) bool { return r.meets(op, other, target) }) {
				return false
			}
		}
	}
	return true
}
