package main

import (
	"strings"
	"testing"
)

func TestABranchThatAnyBackendMakesBringsInNoProtectedFile(t *testing.T) {
	t.Parallel()
	const branches = `echo mine >.envrc; git add -A; git commit -qm one
		git switch -qc other; echo other >.envrc; git commit -qam two
		git switch -qd main; echo evil >.envrc; git commit -qam forged; git rev-parse HEAD >id; git switch -q main`
	onEachBackend(t, func(w *world, _ string) {
		w.Repo().Sh(branches)
		w.cordon("run", "-c", "cat id >.git/refs/heads/forged")
		w.configure("backend = 'local'")
		w.cordon("run", "--", "git", "switch", "other")
		out, err := w.try("run", "--json", "--", "git", "switch", "forged")
		check(w.t, err != nil && strings.Contains(out, `"protected"`), out)
		w.Sh("grep -x other .envrc")
	})
}
