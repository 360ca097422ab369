package statedir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// begin starts a run, which starts no collector.
func (r *rig) begin() *Folders {
	r.Helper()
	f, err := Open(r.State, r.Workspace)
	fixture.Must(r, err)
	f.hold.finish = nil
	return f
}

// layer returns the directory in which a run keeps its changes to a cache below the home directory.
func (r *rig) layer(f *Folders, name string) string {
	r.Helper()
	fixture.Must(r, os.MkdirAll(r.Dir+"/"+name, 0o755))
	step, err := f.Overlay(r.Dir, r.Dir+"/"+name)
	fixture.Must(r, err)
	return step.Source + "/" + mounts.UpperDir + strings.TrimPrefix(step.Target, step.Layers[0])
}

// run is layer for a run that has ended. Each of the conditions changes what that run finds.
func (r *rig) run(name string, conditions ...func(*Folders)) string {
	r.Helper()
	f := r.begin()
	defer f.Close()
	defer f.markChanged()
	for _, condition := range conditions {
		condition(f)
	}
	return r.layer(f, name)
}

func inAnotherGroup(f *Folders) { f.gid++ }

func withMountBelowHome(f *Folders) { f.hasMountBelow = func(string) bool { return true } }

// replace has the host put a new directory in a cache's place.
func (r *rig) replace(name string) {
	r.Sh("mv ~/" + name + " $(mktemp -d ~/old.XXXX); mkdir ~/" + name)
}

func TestARunInAnotherGroupGoesWithoutASharedCache(t *testing.T) {
	r := newRig(t)
	layer := r.run(".npm")
	f := r.begin()
	inAnotherGroup(f)
	step, err := f.Overlay(r.Dir, r.Dir+"/.npm")
	if err == nil {
		t.Errorf("it got %s", step.Source)
	}
	fixture.Must(t, f.Close())
	if later := r.run(".npm"); later != layer {
		t.Errorf("the changes are in %s, and a later run looks in %s", layer, later)
	}
}

func TestACacheThatStartsWithItsOwnOverlayKeepsIt(t *testing.T) {
	for _, condition := range []func(*Folders){inAnotherGroup, withMountBelowHome} {
		r := newRig(t)
		layer := r.run(".npm", condition)
		if later := r.run(".npm"); later != layer {
			t.Errorf("the changes are in %s, and a later run looks in %s", layer, later)
		}
	}
}

func TestNoCacheMovesUnderARunThatHasYetToMountIt(t *testing.T) {
	r := newRig(t)
	first := r.begin()
	layer := r.layer(first, ".npm")
	r.Write(layer+"/f", "")
	if second := r.run(".npm", withMountBelowHome); second != layer {
		t.Errorf("one run has %s, and the other %s", layer, second)
	}
	fixture.Must(t, first.Close())
	if moved := r.run(".npm", withMountBelowHome); moved == layer || missing(moved+"/f") {
		t.Errorf("the changes have not moved to %s", moved)
	}
}

func TestARunThatGotNoHomeOverlayLetsCachesMove(t *testing.T) {
	r := newRig(t)
	first := r.begin()
	defer first.Close()
	layer := r.layer(first, ".npm")
	first.Attached([]mounts.HeldOverlay{{Source: first.home.step.Source}})
	if r.run(".npm", withMountBelowHome) != layer {
		t.Error("the cache has moved under a run")
	}
	first.Attached(nil)
	if r.run(".npm", withMountBelowHome) == layer {
		t.Error("the cache has not moved")
	}
}

func TestMovingACacheCountsAsAChange(t *testing.T) {
	r := newRig(t)
	r.Write(r.run(".npm")+"/f", "")
	synced := r.currentBoot() + "/" + syncedFile
	r.Write(synced, "")
	r.run(".npm")
	r.Sh("test -e " + synced)
	r.run(".npm", withMountBelowHome)
	r.Sh("test ! -e " + synced + " -a -e " + r.currentBoot() + "/" + changedFile)
}

func TestAPlantedSymlinkIsNeitherMovedNorCollectedThrough(t *testing.T) {
	for link, target := range map[string]string{"..": "$OUT", ".": "$OUT/pip"} {
		for _, collected := range []bool{false, true} {
			r := newRig(t)
			layer := r.run(".cache/pip")
			r.Write("$OUT/pip/f", "")
			planted := filepath.Join(layer, link)
			r.Sh("mkdir -p " + filepath.Dir(planted) + "; ln -s " + target + " " + planted)
			r.Sh("test -e " + layer + "/f")
			if collected {
				r.replace(".cache/pip")
				r.run(".cache/pip")
				collect(r.State, defaultLimit)
			}
			own := r.run(".cache/pip", withMountBelowHome)
			r.Sh("test -e $OUT/pip/f -a ! -L " + own + " -a ! -e " + own + "/f")
		}
	}
}

func TestTheChangesToAReplacedCacheAreCollected(t *testing.T) {
	r := newRig(t)
	replaced, kept := r.run(".cache/pip"), r.run(".cache/uv")
	r.replace(".cache/pip")
	own := r.run(".cache/pip")
	for _, layer := range []string{replaced, kept, own} {
		r.Write(layer+"/f", "")
	}
	collect(r.State, defaultLimit)
	r.Sh("test ! -e " + replaced + " -a -e " + kept + "/f -a -e " + own + "/f")
}

func TestChangesThatAnotherCacheShowsAreNotCollected(t *testing.T) {
	r := newRig(t)
	r.run(".cache")
	inner := r.run(".cache/pip")
	r.Write(inner+"/f", "")
	r.replace(".cache/pip")
	r.run(".cache/pip")
	collect(r.State, defaultLimit)
	r.Sh("test -e " + inner + "/f")
}

func TestACacheThatWasCoveredForAWhileKeepsItsChanges(t *testing.T) {
	r := newRig(t)
	layer := r.run(".npm")
	r.Write(layer+"/f", "")
	r.Sh("mv ~/.npm ~/covered")
	r.run(".npm", withMountBelowHome)
	r.Sh("rmdir ~/.npm; mv ~/covered ~/.npm")
	collect(r.State, defaultLimit)
	r.Sh("test -e " + r.run(".npm") + "/f")
}
