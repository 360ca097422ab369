package trail

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
)

// A Verification is the state of a tenant's chain.
type Verification struct {
	OK     bool  `json:"ok"`
	Events int64 `json:"events"`
	// Head is the hash of the newest event. Someone who can write the database can
	// rewrite the whole chain, but not so that it still holds a hash kept elsewhere.
	Head string `json:"head"`
	// PrunedThrough is the number of the last event that was pruned, and PrunedAt when.
	PrunedThrough int64  `json:"pruned_through,omitempty"`
	PrunedAt      string `json:"pruned_at,omitempty"`
	// Problem describes the first fault.
	Problem string `json:"problem,omitempty"`
}

// Verify checks that no event, policy, trust, grant, token or stored output was changed, and that
// no event is missing but by Prune. If anchor is not empty, the chain must hold
// an event with that hash: a note of pruning is no proof, as anyone can forge one.
func (t *Trail) Verify(ctx context.Context, anchor string) (Verification, error) {
	var v Verification
	fault := func(format string, args ...any) {
		if v.Problem == "" {
			v.Problem = fmt.Sprintf(format, args...)
		}
	}
	err := t.read(ctx, func(tx *txn) error {
		var first, last event
		var pruned pruning
		sound, pins := map[string]bool{}, map[string]string{}
		err := t.events(tx, "", func(e *event) error {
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
			// A damaged body fails the hash.
			var pin trusting
			if e.Kind == kindTrust && json.Unmarshal(e.Body, &pin) == nil {
				pins[pin.Path] = pin.Digest
			}
			if grant := (standingEvent{}); (e.Kind == kindGrant || e.Kind == kindRevoke) && json.Unmarshal(e.Body, &grant) == nil {
				pins[standingPin(grant.ID)] = grant.Digest
			}
			if token := (tokenEvent{}); e.Kind == kindToken && json.Unmarshal(e.Body, &token) == nil {
				pins[tokenPin(token.Token.ID)] = token.Digest
			}
			if e.Kind == kindPrune && json.Unmarshal(e.Body, &pruned) == nil {
				v.PrunedThrough, v.PrunedAt = pruned.Through, e.Time
				maps.Copy(pins, pruned.Trusted)
				pruned.Trusted = nil
			}
			what, err := t.checkAttachments(tx, e, sound)
			if what != "" {
				fault("the %s of run %s was changed", what, e.Run)
			}
			return err
		})
		if err != nil {
			return err
		}
		seq, hash, err := t.head(tx)
		switch v.Head = last.Hash; {
		case v.Events > 0 && (first.Seq != pruned.Through+1 || first.Prev != pruned.Hash):
			fault("the events before %d are missing", first.Seq)
		case seq != last.Seq || hash != last.Hash:
			fault("the events after %d are missing", last.Seq)
		case anchor != "" && pruned.Through > 0:
			fault("no event has the hash %s; it may be among the %d pruned at %s", anchor, pruned.Through, v.PrunedAt)
		case anchor != "":
			fault("no event has the hash %s", anchor)
		}
		return errors.Join(err, t.checkUnchained(tx, pins, fault))
	})
	v.OK = err == nil && v.Problem == ""
	return v, err
}

// checkUnchained looks for trust and output that no event accounts for.
func (t *Trail) checkUnchained(tx *txn, pins map[string]string, fault func(string, ...any)) error {
	tx.bulk()
	trusted, err := t.pins(tx)
	for path, pinned := range trusted {
		if pins[path] != pinned {
			fault("no event trusts %s as it is pinned", path)
		}
	}
	return errors.Join(err, tx.each(func(rows *sql.Rows) error {
		var run string
		err := rows.Scan(&run)
		fault("run %s has output and no outcome", run)
		return err
	}, "SELECT run FROM outputs WHERE tenant = ?1 AND NOT EXISTS "+
		"(SELECT 1 FROM events INDEXED BY events_by_run WHERE run = outputs.run AND tenant = ?1 AND kind = 'outcome') LIMIT 1", t.options.Tenant))
}

type attachments struct {
	Policy string `json:"policy_digest"`
	Output string `json:"output_digest"`
}

func attachmentsOf(e *event) (digests attachments) {
	_ = json.Unmarshal(e.Body, &digests) // a damaged body fails the hash
	return digests
}

// checkAttachments names what an event holds a digest of, if that does not match.
func (t *Trail) checkAttachments(tx *txn, e *event, soundPolicies map[string]bool) (string, error) {
	digests := attachmentsOf(e)
	if e.Kind == kindStart || e.Kind == kindAccept {
		// Without it the run would be left out of every list.
		if listed, err := t.listed(tx, e.Run); !listed {
			return "listing", err
		}
	}
	if e.Kind == kindStart && !soundPolicies[digests.Policy] {
		var body []byte
		err := optional(tx.row("SELECT body FROM policies WHERE tenant = ? AND digest = ?", t.options.Tenant, digests.Policy).Scan(&body))
		if soundPolicies[digests.Policy] = digest(body) == digests.Policy; !soundPolicies[digests.Policy] {
			return "policy", err
		}
	}
	if e.Kind == kindOutcome {
		out, kept, err := t.loadOutput(tx, e.Run)
		if kept && out.digest() != digests.Output {
			return "output", err
		}
		return "", err
	}
	return "", nil
}
