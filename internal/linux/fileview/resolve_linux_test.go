package fileview

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// hostTier is a sandbox with the host's own root.
type hostTier struct{}

func (hostTier) LookupSuffices(v access.Verdict) bool { return v.ShowsHost() }
func (hostTier) HidesDevice(*Place) bool              { return false }

func hostView(t *testing.T, home *fixture.Home) (*View, *notify.Request) {
	t.Helper()
	rules, err := access.Compile(home.Policy(), nil)
	fixture.Must(t, err)
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	fixture.Must(t, err)
	view, cache, r := New(root, rules, nil, hostTier{}), new(notify.Cache), new(notify.Request)
	t.Cleanup(func() {
		view.ClearCache()
		cache.Clear()
		_ = unix.Close(root)
	})
	r.Reset(seccomp.Call{Thread: int32(os.Getpid())}, cache)
	return view, r
}

func TestPathsLeadWhereTheKernelLeadsThem(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir -p a/a/a; touch f a/f a/a/f; ln -s a/a l; ln -s ../f a/l; ln -s $PWD/a a/a/l; ln -s o o")
	view, r := hostView(t, home)
	name := rapid.SampledFrom([]string{"a", "a", "l", "f", "o", ".", ".."})
	found := 0
	check := func(t *rapid.T) {
		path := home.Workspace + "/" + strings.Join(rapid.SliceOfN(name, 1, 4).Draw(t, "names"), "/")
		follow, stat := rapid.Bool().Draw(t, "follow"), unix.Lstat
		if follow {
			stat = unix.Stat
		}
		var want unix.Stat_t
		err := stat(path, &want)
		p := view.Resolve(r, unix.AT_FDCWD, path, follow)
		if exists := p != nil && p.Exists(); exists != (err == nil) {
			t.Fatalf("%s is %+v, and to the kernel %v", path, p, err)
		}
		// Above the workspace the sandbox may have directories of its own.
		if err == nil && p.ShowsHost() && p.Stat.Ino != want.Ino {
			t.Fatalf("%s leads to %s", path, p.Path)
		}
		if err == nil {
			found++
		}
	}
	property.Check(t, check)
	view.EnableCache()
	property.Check(t, check)
	if found < 40 {
		t.Errorf("only %d paths led to a file", found)
	}
}

func TestAHiddenFileIsFoundAndMarkedUnseen(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir -p ~/.ssh; touch ~/.ssh/fake plain; ln -s ~/.ssh/fake key")
	view, r := hostView(t, home)
	resolve := func(path string) *Place { return view.Resolve(r, unix.AT_FDCWD, path, true) }
	hidden := view.Rules().Home + "/.ssh"
	if p := resolve(home.Workspace + "/plain"); !p.Seen() || !p.Exists() {
		t.Errorf("a plain file: %+v", p)
	}
	if p := resolve(home.Workspace + "/key"); !p.Unseen || p.Path != hidden+"/fake" {
		t.Errorf("a symlink to a hidden file: %+v", p)
	}
}
