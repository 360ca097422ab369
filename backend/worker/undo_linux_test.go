package worker

import (
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

func TestAWorkersRunIsUndone(t *testing.T) {
	for name, r := range map[string]*rig{"child": viaChild(t), "socket": viaSocket(t)} {
		through := &runner.Runner{Backend: r.backend, Store: store.New(r.State, store.Options{})}
		r.Sh("mkdir d; echo f >d/f")
		result, err := through.Run(t.Context(), r.shell("echo b >>a.txt; rm -r d; touch n"), r.policy)
		fixture.Must(t, err)
		r.expect(result.Undo != nil && result.Undo.Saved && result.Undo.Deleted == 1, result, name+" to save it")
		_, err = through.Undo(t.Context(), runner.Review{Run: result.ID})
		fixture.Must(t, err)
		r.expect(r.Sh("ls; cat a.txt d/f") == "a.txt\nd\na\nf\n", result, name+" to undo it")
		fixture.Must(t, through.Store.Close())
	}
}
