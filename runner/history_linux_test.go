package runner

import (
	"errors"
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/store"
)

func TestTheStoreListsAndShowsRuns(t *testing.T) {
	home, _, r := setUp(t)
	first, err := r.Run(t.Context(), cordon.Command{Args: []string{"a", "b"}}, home.Policy())
	fixture.Must(t, err)
	second, err := r.Elevate(t.Context(), Elevation{Run: first.ID})
	fixture.Must(t, err)
	_, refusal := r.Run(t.Context(), cordon.Command{}, home.Policy())

	runs, err := r.Store.Runs(t.Context(), 2)
	if err != nil || len(runs) != 2 {
		t.Fatalf("got %+v and %v", runs, err)
	}
	if got := runs[0]; got.Status != store.StatusRefused || got.Result != nil || got.Error.Error() != refusal.Error() {
		t.Errorf("the refused run is %+v", got)
	}
	if got := runs[1]; got.ID != second.ID || got.Elevates != first.ID || got.OfferExpires.IsZero() {
		t.Errorf("the elevation is %+v", got)
	}
	got, err := r.Store.Run(t.Context(), first.ID[:10])
	fixture.Must(t, err)
	if !slices.Equal(got.Args, []string{"a", "b"}) || got.ElevatedBy != second.ID || !got.Result.Restricted || got.Policy.Workspace != home.Workspace {
		t.Errorf("the first run is %+v", got)
	}
	if _, err := r.Store.Run(t.Context(), "no-such"); !errors.Is(err, store.ErrNoRun) {
		t.Errorf("got %v", err)
	}
}
