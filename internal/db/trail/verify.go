package trail

import (
	"context"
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

// Verify checks that no event, policy, trust, grant, token, secret or stored output was changed, and
// that no event is missing but by Prune. If anchor is not empty, the chain must hold
// an event with that hash: a note of pruning is no proof, as anyone can forge one.
func (t *Trail) Verify(ctx context.Context, anchor string) (Verification, error) {
	v := verifier{trail: t, anchor: anchor, pins: map[string]string{}, soundPolicies: map[string]bool{}}
	err := t.readSynced(ctx, func(tx *txn) error {
		err := t.events(tx, "", func(e *event) error {
			v.checkLink(e)
			v.notePins(e)
			return v.checkAttachments(tx, e)
		})
		if err != nil {
			return err
		}
		return errors.Join(v.checkEnds(tx), v.checkUnchained(tx))
	})
	v.OK = err == nil && v.Problem == ""
	return v.Verification, err
}

// A verifier walks a chain from its oldest event.
type verifier struct {
	Verification
	trail       *Trail
	first, last event
	pruned      pruning
	// anchor is cleared once an event has had that hash.
	anchor string
	// pins has the digests that the events so far account for.
	pins          map[string]string
	soundPolicies map[string]bool
}

// fault keeps only the first.
func (v *verifier) fault(format string, args ...any) {
	if v.Problem == "" {
		v.Problem = fmt.Sprintf(format, args...)
	}
}

// checkLink checks an event's hash, and that it follows the one before.
func (v *verifier) checkLink(e *event) {
	v.Events++
	switch {
	case e.sum() != e.Hash:
		v.fault("event %d was changed", e.Seq)
	case v.Events == 1:
		v.first = *e
	case e.Seq != v.last.Seq+1 || e.Prev != v.last.Hash:
		v.fault("event %d does not follow from event %d", e.Seq, v.last.Seq)
	}
	v.last = *e
	if e.Hash == v.anchor {
		v.anchor = ""
	}
}

// notePins passes over a damaged body, which fails the hash.
func (v *verifier) notePins(e *event) {
	switch e.Kind {
	case kindTrust:
		var pin trusting
		if err := json.Unmarshal(e.Body, &pin); err == nil {
			v.pins[pin.Path] = pin.Digest
		}
	case kindGrant, kindRevoke:
		var grant standingEvent
		if err := json.Unmarshal(e.Body, &grant); err == nil {
			v.pins[standingPin(grant.ID)] = grant.Digest
		}
	case kindToken:
		var token tokenEvent
		if err := json.Unmarshal(e.Body, &token); err == nil {
			v.pins[tokenPin(token.Token.ID)] = token.Digest
		}
	case kindSecret:
		var secret struct{ Name, Digest string }
		if err := json.Unmarshal(e.Body, &secret); err == nil {
			v.pins[secretPin(secret.Name)] = secret.Digest
		}
	case kindPrune:
		if err := json.Unmarshal(e.Body, &v.pruned); err == nil {
			v.PrunedThrough, v.PrunedAt = v.pruned.Through, e.Time
			maps.Copy(v.pins, v.pruned.Trusted)
			v.pruned.Trusted = nil
		}
	}
}

// checkEnds checks that the chain starts where it was last pruned, ends at its head and holds the anchor.
func (v *verifier) checkEnds(tx *txn) error {
	seq, hash, err := v.trail.head(tx)
	v.Head = v.last.Hash
	switch {
	case v.Events > 0 && (v.first.Seq != v.pruned.Through+1 || v.first.Prev != v.pruned.Hash):
		v.fault("the events before %d are missing", v.first.Seq)
	case seq != v.last.Seq || hash != v.last.Hash:
		v.fault("the events after %d are missing", v.last.Seq)
	case v.anchor != "" && v.pruned.Through > 0:
		v.fault("no event has the hash %s; it may be among the %d pruned at %s", v.anchor, v.pruned.Through, v.PrunedAt)
	case v.anchor != "":
		v.fault("no event has the hash %s", v.anchor)
	}
	return err
}

// checkUnchained looks for trust and output that no event accounts for.
func (v *verifier) checkUnchained(tx *txn) error {
	tx.bulk()
	trusted, pinsErr := v.trail.pins(tx)
	for path, pinned := range trusted {
		if v.pins[path] != pinned {
			v.fault("no event trusts %s as it is pinned", path)
		}
	}
	const query = `SELECT run FROM outputs WHERE tenant = ?1 AND NOT EXISTS
		(SELECT 1 FROM events INDEXED BY events_by_run WHERE run = outputs.run AND tenant = ?1 AND kind = 'outcome')
		LIMIT 1`
	runs, err := tx.strings(query, v.trail.options.Tenant)
	for _, run := range runs {
		v.fault("run %s has output and no outcome", run)
	}
	return errors.Join(pinsErr, err)
}

type attachments struct {
	Policy string `json:"policy_digest"`
	Output string `json:"output_digest"`
}

func attachmentsOf(e *event) (digests attachments) {
	_ = json.Unmarshal(e.Body, &digests) // a damaged body fails the hash
	return digests
}

// checkAttachments checks the rows that an event accounts for.
func (v *verifier) checkAttachments(tx *txn, e *event) error {
	const changed = "the %s of run %s was changed"
	digests := attachmentsOf(e)
	if e.Kind == kindStart || e.Kind == kindAccept {
		// Without it the run would be left out of every list.
		if listed, err := v.trail.listed(tx, e.Run); !listed {
			v.fault(changed, "listing", e.Run)
			return err
		}
	}
	if e.Kind == kindStart && !v.soundPolicies[digests.Policy] {
		body, err := v.trail.loadPolicy(tx, digests.Policy)
		if digest(body) != digests.Policy {
			v.fault(changed, "policy", e.Run)
			return optional(err)
		}
		v.soundPolicies[digests.Policy] = true
	}
	if e.Kind == kindOutcome {
		out, kept, err := v.trail.loadOutput(tx, e.Run)
		if kept && out.digest() != digests.Output {
			v.fault(changed, "output", e.Run)
		}
		return err
	}
	return nil
}
