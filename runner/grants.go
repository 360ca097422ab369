package runner

import (
	"context"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// A StandingGrant is added to every run in one workspace, until it expires or is revoked.
type StandingGrant struct {
	ID        string       `json:"id"`
	Workspace string       `json:"workspace"`
	Grant     cordon.Grant `json:"grant"`
	// Lifts is as the request showed it.
	Lifts   map[string]cordon.Rule `json:"lifts"`
	By      string                 `json:"by"`
	Time    time.Time              `json:"time"`
	Expires time.Time              `json:"expires"`
}

// Grants returns the standing grants of all workspaces, oldest first.
func (r *Runner) Grants(ctx context.Context) ([]StandingGrant, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	stored, err := r.trail().Standing(ctx, "")
	grants := make([]StandingGrant, len(stored))
	for i, grant := range stored {
		grants[i] = StandingGrant(grant)
	}
	return grants, err
}

// Revoke ends the standing grant with this ID, or with an ID that starts so, and
// returns it. by names the person. A run that has started keeps the grant.
func (r *Runner) Revoke(ctx context.Context, id, by string) (StandingGrant, error) {
	grants, err := r.Grants(ctx)
	if err != nil {
		return StandingGrant{}, err
	}
	grant, found := only(grants, id, func(g StandingGrant) string { return g.ID })
	if !found {
		return StandingGrant{}, cordon.GateArguments.Refuse("`cordon grants` lists them",
			"no single standing grant has the id %.80q", id)
	}
	return grant, r.trail().Revoke(ctx, grant.ID, by)
}

// loadStanding gives a job the standing grants, and those of its steps, that it could be granted today.
func (r *Runner) loadStanding(ctx context.Context, j *job) error {
	j.standing = cordon.Grant{}
	grants, err := r.trail().Standing(ctx, j.Policy.Workspace)
	grants = append(grants, j.grants()...)
	if err != nil || len(grants) == 0 {
		return r.unrecorded(ctx, err)
	}
	for _, grant := range j.grantable(grants) {
		j.standing = j.standing.Plus(grant.Grant)
	}
	return nil
}

// grantable cuts grants down, in place, to what the job could be granted today.
func (j *job) grantable(grants []trail.Standing) []trail.Standing {
	// A policy that does not compile is refused, and recorded so, further on.
	for _, ceiling := range j.ceilings() {
		rules, err := j.rulesUnder(ceiling)
		grants = slices.DeleteFunc(grants, func(s trail.Standing) bool { return err != nil || !rules.Takes(s.Grant) })
		for i, s := range grants {
			grants[i].Grant = rules.StillLifting(s.Grant, s.Lifts)
		}
	}
	return grants
}
