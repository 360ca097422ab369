package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A release answers one waiting request, once the workspace's standing grants cover it.
type release struct {
	runner *Runner
	job    *job
	filed  filed
	// tried has the IDs of the grants that were found not to.
	tried []string
	// granted is the part of those grants that the request needs.
	granted cordon.Grant
}

// mayStandIn decides whether a standing grant can take the place of a person's answer.
func (r *release) mayStandIn(grant trail.Standing) bool {
	request := r.filed.Request
	switch request.Kind {
	case KindContinue:
		return true
	case KindRetry:
		// A yes also runs the command again, which an earlier grant says nothing about.
		return r.runner.safe(request.Tool) && !grant.Time.Before(request.Time)
	}
	return false
}

// try reports whether it has answered. If the store fails, the request goes on waiting.
func (r *release) try(ctx context.Context) bool {
	request := r.filed.Request
	if request.Grant.Empty() {
		return false
	}
	grants, err := r.runner.trail().Standing(ctx, request.Workspace)
	grants = slices.DeleteFunc(grants, func(s trail.Standing) bool { return !r.mayStandIn(s) })
	isNew := func(s trail.Standing) bool { return !slices.Contains(r.tried, s.ID) }
	if err != nil || !slices.ContainsFunc(grants, isNew) {
		return false
	}
	granted, ids := r.cover(r.job.grantable(slices.Clone(grants)))
	if len(ids) == 0 {
		r.tried = nil
		for _, s := range grants {
			r.tried = append(r.tried, s.ID)
		}
		return false
	}
	approval := trail.Approval{
		Request:  request.ID,
		Kind:     string(request.Kind),
		Tool:     string(request.Tool),
		Stated:   r.filed.Recorded.Stated,
		Approved: true,
		By:       "standing grant " + strings.Join(ids, " and "),
		Grant:    redacted(r.job, granted),
		Standing: ids,
	}
	r.granted = granted
	return r.runner.trail().Decide(ctx, request.Run, approval, nil) == nil
}

// cover returns the part of the grants that meets the request, and their IDs, or nothing.
func (r *release) cover(grants []trail.Standing) (granted cordon.Grant, ids []string) {
	rules, err := r.job.rulesUnder(r.job.ungranted().Ceiling)
	if err != nil {
		return cordon.Grant{}, nil
	}
	request := r.filed.Request
	for _, wanted := range []cordon.Grant{request.Grant, request.granted(true)} {
		granted, ids = cordon.Grant{}, nil
		for _, s := range grants {
			if part := rules.PartFor(s.Grant, wanted); !part.Empty() {
				granted, ids = granted.Plus(part), append(ids, s.ID)
			}
		}
		if rules.Meets(granted, wanted) && r.opens(granted, wanted) {
			return granted, ids
		}
	}
	return cordon.Grant{}, nil
}

// opens has the policy confirm that a run with the grant could reach each wanted path.
func (r *release) opens(granted, wanted cordon.Grant) bool {
	rules, err := access.Compile(access.Widen(r.job.ungranted(), granted), r.job.Env)
	if err != nil {
		return false
	}
	unreadable := func(path string) bool { return !rules.At(path).ShowsHost() }
	unwritable := func(path string) bool { return !rules.At(path).WritesHost() }
	return !slices.ContainsFunc(wanted.Read, unreadable) && !slices.ContainsFunc(wanted.Write, unwritable)
}
