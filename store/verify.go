package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
)

// A Verification is the state of a tenant's chain.
type Verification struct {
	OK     bool  `json:"ok"`
	Events int64 `json:"events"`
	// Head is the hash of the newest event. Someone who can write the database can
	// rewrite the whole chain, but not so that it still holds a hash kept elsewhere.
	Head string `json:"head"`
	// Problem describes the first fault.
	Problem string `json:"problem,omitempty"`
}

// Verify checks that no event, policy or stored output was changed, and that
// no event is missing but by Prune. If anchor is not empty, the chain must hold
// an event with that hash.
func (s *Store) Verify(ctx context.Context, anchor string) (Verification, error) {
	var v Verification
	fault := func(format string, args ...any) {
		if v.Problem == "" {
			v.Problem = fmt.Sprintf(format, args...)
		}
	}
	err := s.read(ctx, func(tx *sql.Tx) error {
		var first, last event
		var pruned pruning
		sound := map[string]bool{}
		err := s.events(ctx, tx, "", func(e *event) error {
			switch v.Events++; {
			case e.sum() != e.Hash:
				fault("event %d was changed", e.Seq)
			case v.Events == 1:
				first = *e
			case e.Seq != last.Seq+1 || e.Prev != last.Hash:
				fault("event %d does not follow from event %d", e.Seq, last.Seq)
			}
			if last = *e; e.Hash == anchor {
				anchor = ""
			}
			if e.Kind == kindPrune {
				_ = json.Unmarshal(e.Body, &pruned) // a damaged body fails the hash
			}
			what, err := checkAttachments(ctx, tx, e, sound)
			if what != "" {
				fault("the %s of run %s was changed", what, e.Run)
			}
			return err
		})
		if err != nil {
			return err
		}
		seq, hash, err := s.head(ctx, tx)
		switch v.Head = last.Hash; {
		case v.Events > 0 && (first.Seq != pruned.Through+1 || first.Prev != pruned.Hash):
			fault("the events before %d are missing", first.Seq)
		case seq != last.Seq || hash != last.Hash:
			fault("the events after %d are missing", last.Seq)
		case anchor != "" && anchor != pruned.Hash:
			fault("no event has the hash %s", anchor)
		}
		return err
	})
	v.OK = err == nil && v.Problem == ""
	return v, err
}

// checkAttachments names what an event holds a digest of, if that does not match.
func checkAttachments(ctx context.Context, tx *sql.Tx, e *event, soundPolicies map[string]bool) (string, error) {
	var digests struct {
		Policy string `json:"policy_digest"`
		Output string `json:"output_digest"`
	}
	_ = json.Unmarshal(e.Body, &digests) // a damaged body fails the hash
	if e.Kind == kindStart && !soundPolicies[digests.Policy] {
		var body []byte
		err := optional(tx.QueryRowContext(ctx, "SELECT body FROM policies WHERE digest = ?", digests.Policy).Scan(&body))
		if soundPolicies[digests.Policy] = digest(body) == digests.Policy; !soundPolicies[digests.Policy] {
			return "policy", err
		}
	}
	if e.Kind == kindOutcome {
		out, kept, err := loadOutput(ctx, tx, e.Run)
		if kept && out.digest() != digests.Output {
			return "output", err
		}
		return "", err
	}
	return "", nil
}
