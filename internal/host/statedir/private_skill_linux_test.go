package statedir

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func openSkill(t *testing.T, state, workspace, key string) *Skill {
	t.Helper()
	s, err := OpenSkill(state, workspace, key)
	fixture.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestEachSkillHasItsOwnFoldersInEachWorkspace(t *testing.T) {
	state, seen := t.TempDir(), map[string]bool{}
	for _, c := range [][2]string{{"/a", "one"}, {"/a", "../../../../two"}, {"/b", "one"}} {
		s := openSkill(t, state, c[0], c[1])
		if seen[s.Copy] || s.Copy != SkillCopy(state, c[0], c[1]) || !paths.Within(s.Copy, state) || paths.WithinAny(s.Notes, []string{s.Copy, s.Cache}) {
			t.Errorf("%q: got %+v", c, s)
		}
		seen[s.Copy] = true
	}
}

func TestASkillsStateLastsUntilItIsCleaned(t *testing.T) {
	state := fixture.TempIn(t, t.TempDir())
	s := openSkill(t, state, "/ws", "a")
	kept := s.Copy + "/state"
	fixture.Must(t, errors.Join(os.WriteFile(kept, nil, 0o600), os.Chmod(s.Copy, 0), os.Chmod(s.Cache, 0o777)))
	s.Close()
	s = openSkill(t, state, "/ws", "a")
	for _, dir := range []string{s.Copy, s.Cache} {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("%s is not the owner's alone: %v", dir, err)
		}
	}
	if cleaned, err := Clean(state, ""); err != nil || cleaned.InUse != 1 || !paths.Exists(kept) {
		t.Errorf("in use: got %+v and %v", cleaned, err)
	}
	s.Close()
	if cleaned, err := Clean(state, "/ws"); err != nil || paths.Exists(s.Copy) {
		t.Errorf("afterwards: got %+v and %v", cleaned, err)
	}
}

func TestUpdatesTakeTurnsAndOnlyTheFirstIsAlone(t *testing.T) {
	state := t.TempDir()
	for range 2 { // the second time, all of the first have closed
		var inside, lone atomic.Int32
		var all sync.WaitGroup
		var runs []*Skill
		for range 8 {
			s := openSkill(t, state, "/ws", "a")
			runs = append(runs, s)
			all.Go(func() {
				if err := s.Update(func(alone bool) error {
					defer inside.Add(-1)
					if inside.Add(1) > 1 {
						return errors.New("two updates at once")
					}
					if alone {
						lone.Add(1)
					}
					return os.WriteFile(s.Notes, nil, 0o600)
				}); err != nil {
					t.Error(err)
				}
			})
		}
		if all.Wait(); lone.Load() != 1 {
			t.Errorf("%d were alone", lone.Load())
		}
		for _, s := range runs {
			s.Close()
		}
	}
}

func TestAFailedUpdateHoldsUpNoOther(t *testing.T) {
	state, failure := t.TempDir(), errors.New("failed")
	for range 2 {
		if err := openSkill(t, state, "/ws", "a").Update(func(bool) error { return failure }); !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
	}
}
