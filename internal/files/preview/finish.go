package preview

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
)

var errTooLarge = errors.New("too large")

// Finish keeps the changes under the result's ID, and adds them to it. The
// sandbox must be closed. policy is the one that the run ended with.
func (v *View) Finish(result *cordon.Result, policy cordon.Policy, outgrown bool) error {
	if v.moved {
		v.moveBack(result)
	}
	result.Preview = &cordon.Preview{View: "overlay"}
	if v.copied != nil {
		result.Preview.View = "copy"
	}
	err := errTooLarge
	if !outgrown {
		err = v.keep(result, policy)
	}
	if errors.Is(err, errTooLarge) {
		const killed = 128 + 9
		result.Status, result.Limit, result.ExitCode = cordon.StatusLimitExceeded, cordon.LimitPreview, killed
		return nil
	}
	if err != nil {
		return fmt.Errorf("the command ran, but its changes could not be kept, and the workspace is as it was: %w", err)
	}
	return nil
}

func (v *View) keep(result *cordon.Result, policy cordon.Policy) error {
	if !v.inPlace() {
		return errDisplaced
	}
	rules, err := access.Compile(policy, nil)
	if err != nil {
		return err
	}
	p := v.store.newStored(filepath.Join(filepath.Dir(v.scratch.Workspace), "kept"), record{
		Format:   filetree.Format,
		Run:      result.ID,
		Roots:    v.roots,
		Policy:   policy,
		Began:    v.baseline.began,
		Lifetime: v.store.Lifetime,
		MaxTotal: v.store.MaxTotal,
	})
	c := &collector{View: v, rules: rules, journal: p.journal, histories: map[filetree.Location]history{}}
	if err := c.collect(); err != nil {
		return err
	}
	p.journal.Changes, p.Size = c.changes, c.size
	p.journal.Withhold(rules, evidenceFor(result), result)
	if len(p.journal.Changes) == 0 {
		return nil
	}
	listed := list(p.journal)
	p.Counts = count(listed, result.Preview.View)
	if err := c.createJournal(); err != nil {
		return err
	}
	if err := v.store.add(p); err != nil {
		return err
	}
	*result.Preview = p.summary().Preview
	addChanged(result, listed)
	return nil
}

func evidenceFor(result *cordon.Result) cordon.Evidence {
	if slices.Contains(result.Enforcement.Missing, cordon.GuaranteeDenials) {
		return cordon.EvidenceInferred
	}
	return cordon.EvidenceObserved
}

// addChanged puts the preview's names before those that the run changed elsewhere.
func addChanged(result *cordon.Result, listed []listedChange) {
	var names []string
	for _, c := range listed {
		names = append(names, c.Path)
		if c.From != "" {
			names = append(names, c.From)
		}
	}
	names = append(names, result.Changed...)
	result.Changed = names[:min(len(names), filetree.MaxListed)]
	result.ChangedOmitted += len(names) - len(result.Changed)
}

func count(listed []listedChange, view string) cordon.Preview {
	counts := map[string]int{}
	for _, c := range listed {
		counts[c.Status]++
	}
	return cordon.Preview{
		View:    view,
		Added:   counts[added],
		Changed: counts[changed],
		Deleted: counts[deleted],
		Renamed: counts[renamed],
	}
}
