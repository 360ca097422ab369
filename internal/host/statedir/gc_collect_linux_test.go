package statedir

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const (
	day = 24 * time.Hour
	mib = 1 << 20
)

type rig struct {
	*testing.T
	*fixture.Home
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Setenv(limitVariable, "")
	return &rig{T: t, Home: fixture.New(t)}
}

// use makes a workspace that was last used this long ago, and left a MiB each in its /tmp and in a cache.
// It starts no collector.
func (r *rig) use(name string, age time.Duration) (workspace string) {
	r.Helper()
	workspace = r.Dir + "/" + name
	r.Write(workspace+"/f", "")
	f, err := Open(r.State, workspace)
	fixture.Must(r, err)
	step, err := f.Overlay(r.Dir, r.Out)
	fixture.Must(r, err)
	r.Write(f.Temp+"/f", strings.Repeat("x", mib))
	r.Write(step.Source+"/upper/locked/f", strings.Repeat("x", mib))
	fixture.Must(r, os.Chmod(step.Source+"/upper/locked", 0o555))
	fixture.Must(r, f.hold.lock.Close())
	r.age(f.hold.lock.Name(), age)
	return workspace
}

func (r *rig) age(path string, age time.Duration) {
	r.Helper()
	fixture.Must(r, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

// has checks which of tmp and overlays a workspace still has. With neither, its folder must be gone.
func (r *rig) has(workspace string, want ...string) {
	r.Helper()
	dir := privateDir(r.State, workspace)
	got := slices.DeleteFunc([]string{"tmp", overlaysDir}, func(name string) bool { return missing(dir + "/" + name) })
	if !slices.Equal(got, want) || missing(dir) != (len(want) == 0) {
		r.Errorf("%s has %v, want %v", filepath.Base(workspace), children(dir), want)
	}
	if _, trash := listPrivateDirs(r.State); len(trash) > 0 {
		r.Errorf("%v are left", trash)
	}
}

func (r *rig) hasAll(workspace string) {
	r.Helper()
	r.has(workspace, "tmp", overlaysDir)
}

// runUntilCollected repeats an empty run until the collector's process has made a pass.
func (r *rig) runUntilCollected() {
	r.Helper()
	stamp := filepath.Join(r.State, stampFile)
	before := modified(stamp)
	fixture.Await(r, "the collector", func() bool {
		f, err := Open(r.State, r.Workspace)
		fixture.Must(r, err)
		time.Sleep(10 * time.Millisecond) // the command
		fixture.Must(r, f.Close())
		return modified(stamp).After(before)
	})
	// Any other that was started meanwhile.
	fixture.Await(r, "its end", func() bool {
		children, _ := filepath.Glob("/proc/self/task/*/children")
		return !slices.ContainsFunc(children, func(file string) bool {
			pids, _ := os.ReadFile(file)
			return len(pids) > 0
		})
	})
}

func TestARunReclaimsTheStateOfADeletedWorkspace(t *testing.T) {
	r := newRig(t)
	kept, deleted, nested := r.use("kept", 400*day), r.use("odd \xff\nname", 0), r.use("a/b/c", 0)
	r.age(filepath.Join(r.State, stampFile), time.Minute)
	fixture.Must(t, os.Chmod(privateDir(r.State, deleted)+"/tmp", 0))
	fixture.Must(t, os.RemoveAll(deleted))
	r.Sh("rm -r ~/a; touch ~/a")
	r.runUntilCollected()
	r.hasAll(kept)
	r.has(deleted)
	r.has(nested)
}

func TestARunAppliesTheLimitOnceAnHour(t *testing.T) {
	r := newRig(t)
	old := r.use("old", 2*day)
	t.Setenv(limitVariable, "1MiB")
	if collectionIsDue(r.State) || anyDeleted(r.State, ownerOf(privateDir(r.State, old))) {
		t.Fatal("there is work for the collector already")
	}
	r.age(filepath.Join(r.State, stampFile), 2*collectEvery)
	r.runUntilCollected()
	r.has(old)
}

func TestABadLimitIsRefused(t *testing.T) {
	r := newRig(t)
	t.Setenv(limitVariable, "plenty")
	if _, err := Open(r.State, r.Workspace); err == nil || !strings.Contains(err.Error(), limitVariable) {
		t.Errorf("got %v", err)
	}
}

func TestStateInUseIsNeverReclaimed(t *testing.T) {
	r := newRig(t)
	workspace := r.use("busy", 0)
	f, err := Open(r.State, workspace)
	fixture.Must(t, err)
	r.age(f.hold.lock.Name(), 400*day)
	fixture.Must(t, os.RemoveAll(workspace))
	collect(r.State, 0)
	r.hasAll(workspace)
	fixture.Must(t, f.hold.lock.Close())
	collect(r.State, defaultLimit)
	r.has(workspace)
}

func TestStateOfAnUnmountedDiskIsKeptForAMonth(t *testing.T) {
	if os.Getenv("OWN_MOUNTS") == "" {
		self := exec.Command("unshare", "--map-root-user", "--mount", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		self.Env = append(os.Environ(), "OWN_MOUNTS=1")
		if out, err := self.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	r := newRig(t)
	r.Sh("mkdir ~/disk; mount -t tmpfs disk ~/disk")
	top, recent, old := r.use("disk", day), r.use("disk/recent", 29*day), r.use("disk/old", 31*day)
	deleted := r.use("disk/deleted", 0)
	fixture.Must(t, os.RemoveAll(deleted))
	collect(r.State, defaultLimit)
	r.has(deleted)
	r.hasAll(old)

	fixture.Must(t, unix.Unmount(top, 0))
	collect(r.State, defaultLimit)
	r.hasAll(recent)
	r.has(old)
	// Desktops remove the mount point too.
	fixture.Must(t, os.Remove(top))
	collect(r.State, defaultLimit)
	r.hasAll(top)
	r.hasAll(recent)
}

func TestTheLeastRecentlyUsedStateGoesFirst(t *testing.T) {
	r := newRig(t)
	oldest, older := r.use("oldest", 9*day), r.use("older", 5*day)
	today, now := r.use("today", time.Hour), r.use("now", 0)
	fixture.Must(t, os.Truncate(privateDir(r.State, now)+"/tmp/f", 1<<40)) // a hole takes no space

	collect(r.State, 9*mib)
	r.hasAll(oldest)
	collect(r.State, 7*mib)
	r.has(oldest)
	r.hasAll(older)
	collect(r.State, 4*mib)
	r.has(older)
	r.has(today, "tmp")
	r.hasAll(now)
	collect(r.State, 0)
	r.has(today, "tmp")
	r.has(now, "tmp")
}

func TestStateThatHasGrownIsMeasuredAgain(t *testing.T) {
	r := newRig(t)
	old, growing := r.use("old", 2*day), r.use("growing", time.Minute)
	collect(r.State, 5*mib)
	r.hasAll(old)
	r.Write(privateDir(r.State, r.use("growing", 0))+"/tmp/more", strings.Repeat("x", 2*mib))
	collect(r.State, 5*mib)
	r.has(old)
	r.hasAll(growing)
}

func TestCachesInTheTempFolderAreEvictedButNotThroughALink(t *testing.T) {
	r := newRig(t)
	plain, linked := privateDir(r.State, r.use("plain", 0)), privateDir(r.State, r.use("linked", 0))
	r.Write(plain+"/"+redirectedCachesDir+"/npm/f", "")
	r.Write("$OUT/.cordon-cache/f", "")
	r.Sh("rm -r " + linked + "/tmp; ln -s $OUT " + linked + "/tmp")
	collect(r.State, 0)
	r.Sh("test -e $OUT/.cordon-cache/f -a -e " + plain + "/tmp/f -a ! -e " + plain + "/" + redirectedCachesDir)
}

func TestOutdatedOverlaysAreReclaimed(t *testing.T) {
	r := newRig(t)
	workspace := r.use("ws", 0)
	dir := privateDir(r.State, workspace)
	current, _ := filepath.Glob(dir + "/overlays/*/*/*")
	replaced, rebooted := filepath.Dir(current[0])+"/replaced", dir+"/overlays/an-earlier-boot"
	r.Write(replaced+"/upper/f", "")
	r.Write(rebooted+"/cache/identity/upper/f", "")
	r.age(replaced, time.Minute)
	r.Write(r.State+"/workspaces/"+trashPrefix+"cut-short/f", "")
	collect(r.State, defaultLimit)
	r.hasAll(workspace)
	if !missing(replaced) || !missing(rebooted) || missing(current[0]+"/upper/locked/f") {
		t.Errorf("got %s", r.Sh("find "+dir))
	}
}

func TestAFolderOfTheLastReleaseLosesOnlyItsCacheSlots(t *testing.T) {
	r := newRig(t)
	r.use("other", 0)
	dir := privateDir(r.State, r.Workspace)
	for _, name := range []string{lockFile, "tmp/f", "caches/0/lock", "caches/0/" + nameFor(r.Out) + "/upper/f"} {
		r.Write(dir+"/"+name, "")
	}
	r.age(dir+"/"+lockFile, 400*day) // that release never changed it
	collect(r.State, defaultLimit)
	if !missing(dir+"/caches") || missing(dir+"/tmp/f") {
		t.Errorf("got %s", r.Sh("find "+dir))
	}
	// Nothing says whose it is, until a run does.
	r.age(dir+"/"+lockFile, 31*day)
	collect(r.State, defaultLimit)
	r.has(r.Workspace)
}

func TestCleanNeverTakesAFolderFromARunThatIsOpeningIt(t *testing.T) {
	r := newRig(t)
	done := make(chan struct{})
	var cleaning sync.WaitGroup
	defer cleaning.Wait()
	defer close(done)
	cleaning.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(100 * time.Microsecond):
			}
			if _, err := Clean(r.State, r.Workspace); err != nil {
				t.Error(err)
			}
		}
	})
	for range 300 {
		f, err := Open(r.State, r.Workspace)
		fixture.Must(t, err)
		r.Write(f.Temp+"/f", "")
		time.Sleep(200 * time.Microsecond)
		if !paths.Exists(f.Temp + "/f") {
			t.Fatal("the file is gone")
		}
		fixture.Must(t, f.Close())
		time.Sleep(100 * time.Microsecond)
	}
}
