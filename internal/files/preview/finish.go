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

// maxListed is how many changes a result lists.
const maxListed = 1000

// Finish keeps the changes under the result's ID, and adds them to it. The
// sandbox must be closed. policy is the one that the run ended with.
func (v *View) Finish(result *cordon.Result, policy cordon.Policy, outgrown bool) error {
	if v.moved {
		v.moveBack(result)
	}
	result.Preview = &cordon.Preview{View: map[bool]string{true: "overlay", false: "copy"}[v.copied == nil]}
	err := errTooLarge
	if !outgrown {
		err = v.keep(result, policy)
	}
	if errors.Is(err, errTooLarge) {
		const killed = 128 + 9
		result.Status, result.Limit, result.ExitCode = cordon.StatusLimitExceeded, cordon.LimitPreview, killed
		return nil
	} else if err != nil {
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
	k := &kept{store: v.store, dir: filepath.Join(filepath.Dir(v.scratch.Workspace), "kept"), state: stateOpen, record: record{
		Format: format, Run: result.ID, Tops: v.tops, Policy: policy, Began: v.baseline.began, Lifetime: v.store.Lifetime, MaxTotal: v.store.MaxTotal,
	}}
	c := &collector{View: v, rules: rules, blobs: filepath.Join(k.dir, blobsDir), histories: map[spot]history{}}
	if err := c.all(); err != nil {
		return err
	}
	k.changes, k.Size = c.changes, c.size
	evidence := map[bool]cordon.Evidence{true: cordon.EvidenceObserved, false: cordon.EvidenceInferred}[!slices.Contains(result.Enforcement.Missing, cordon.GuaranteeDenials)]
	denials, uncertain := k.withhold(rules, evidence)
	if len(denials) > 0 {
		filetree.Deny(result, rules, denials)
	}
	result.Conflicts = append(result.Conflicts, uncertain[:min(len(uncertain), maxListed)]...)
	if len(k.changes) == 0 {
		return nil
	}
	listed := k.list()
	k.Counts = count(listed, result.Preview.View)
	if err := c.makeBlobs(); err != nil {
		return err
	}
	if err := v.store.add(k); err != nil {
		return err
	}
	*result.Preview = k.summary().Preview
	var names []string
	for _, c := range listed {
		if names = append(names, c.Path); c.From != "" {
			names = append(names, c.From)
		}
	}
	names = append(names, result.Changed...)
	result.Changed, result.ChangedOmitted = names[:min(len(names), maxListed)], result.ChangedOmitted+max(len(names)-maxListed, 0)
	return nil
}

func count(listed []shown, view string) cordon.Preview {
	counts := map[string]int{}
	for _, c := range listed {
		counts[c.Status]++
	}
	return cordon.Preview{View: view, Added: counts[added], Changed: counts[changed], Deleted: counts[deleted], Renamed: counts[renamed]}
}
