package statedir

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// open starts a run with one cache, and returns the path of a file in its private layer.
func (r *rig) open() (f *Folders, file string) {
	r.Helper()
	f, err := Open(r.State, r.Workspace)
	fixture.Must(r, err)
	r.Cleanup(func() { _ = f.Close() })
	step, err := f.Overlay(r.Dir, r.Out)
	fixture.Must(r, err)
	return f, step.Source + "/upper/f"
}

// change starts a run that writes to the cache.
func (r *rig) change() *Folders {
	r.Helper()
	f, file := r.open()
	fixture.Must(r, f.BeginCacheChanges())
	r.Write(file, "x")
	return f
}

func (r *rig) currentBoot() string {
	r.Helper()
	current, err := bootDir(privateDir(r.State, r.Workspace))
	fixture.Must(r, err)
	return current
}

// sync does the syncer's work, and calls during in place of the flush.
func (r *rig) sync(during func() error) {
	_ = syncOverlays(r.currentBoot(), func(int) error { return during() }) // the tests look at the outcome
}

func nothing() error { return nil }

func (r *rig) restart() {
	r.Helper()
	current := r.currentBoot()
	fixture.Must(r, os.Rename(current, filepath.Dir(current)+"/an-earlier-boot"))
}

func TestWhichCachesOutlastARestart(t *testing.T) {
	synced := func(r *rig) {
		r.change().markChanged()
		r.sync(nothing)
	}
	for name, test := range map[string]struct {
		before func(r *rig)
		kept   bool
	}{
		"synced":         {synced, true},
		"not yet synced": {func(r *rig) { r.change().markChanged() }, false},
		"only read since": {func(r *rig) {
			synced(r)
			r.open()
		}, true},
		"only read since the last restart": {func(r *rig) {
			synced(r)
			r.restart()
			r.open()
		}, true},
		"changed since": {func(r *rig) {
			synced(r)
			r.change()
		}, false},
		"changed since the last restart": {func(r *rig) {
			synced(r)
			r.restart()
			r.change()
		}, false},
		"changed and synced again": {func(r *rig) {
			synced(r)
			synced(r)
		}, true},
		"another run is still changing it": {func(r *rig) {
			r.change()
			synced(r)
		}, false},
		"changed during the flush": {func(r *rig) {
			r.change().markChanged()
			r.sync(func() error {
				r.change().markChanged()
				return nil
			})
		}, false},
		"the flush fails": {func(r *rig) {
			r.change().markChanged()
			r.sync(func() error { return unix.EIO })
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test.before(r)
			r.restart()
			outdated := outdatedOverlays(privateDir(r.State, r.Workspace))
			if (len(outdated) == 0) != test.kept {
				t.Errorf("the collector would remove %q", outdated)
			}
			_, file := r.open()
			if missing(file) == test.kept {
				t.Errorf("want kept to be %v", test.kept)
			}
		})
	}
}

func TestOnlyARunThatLeavesChangesAsksForASync(t *testing.T) {
	r := newRig(t)
	unobserved, _ := r.open()
	fixture.Must(t, unobserved.BeginCacheChanges())
	if unobserved.markChanged() {
		t.Error("an empty cache is to be synced")
	}
	if !r.change().markChanged() {
		t.Error("a changed cache is not to be synced")
	}
	reader, _ := r.open()
	if reader.markChanged() {
		t.Error("a run that changed nothing asks for a sync")
	}
}
