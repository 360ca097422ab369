package local

import (
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestTheCachesOfAHomeDirectoryShareOneOverlay(t *testing.T) {
	r := cacheRig(t)
	finish := r.during("first", "touch ~/.npm/a ~/.cargo/b", "")
	r.Write("$HOME/.cache/pip/host", "")
	r.cached("test -e ~/.npm/a -a -e ~/.cargo/b; mv ~/.cache/pip/host ~/.cache/pip/moved")
	finish()
	r.cached("test -e ~/.cache/pip/moved")
	r.Sh("test -e ~/.cache/pip/host")
	if dirs := r.overlayDirs(); len(dirs) != 1 {
		t.Errorf("want one overlay, got %v", dirs)
	}
}

func TestTheRestOfTheHomeOverlayIsOutOfReach(t *testing.T) {
	const throughEachMount = `for m in $(awk '/ - overlay / { print $5 }' /proc/self/mountinfo); do
		cat $m/.ssh/id $m/../.ssh/id $m/../../.ssh/id || true; touch $m/../.planted || true; done`
	for _, scope := range []cordon.ReadScope{cordon.ReadAll, cordon.ReadListed} {
		r := cacheRig(t)
		r.policy.Observe = cordon.ObserveOff // so that the mounts alone must hold
		r.policy.Files.ReadScope, r.policy.Files.Read = scope, []string{"~"}
		r.withoutKey(r.works(throughEachMount + "; grep -q host ~/.npm/host && touch ~/.npm/new"))
		r.Sh(`test -z "$(find ~ ` + r.State + ` -name .planted 2>/dev/null)"`)
		r.policy.Files.Read = []string{"~", "~/.ssh"}
		r.works(throughEachMount + " | grep " + fixture.FakeKey)
	}
}

func TestASymlinkInPlaceOfACacheOpensNothing(t *testing.T) {
	r := newRig(t)
	r.Write("$HOME/.cache/pip/host", "")
	plant := r.command("rm -r ~/.cache/pip && ln -s ../.ssh ~/.cache/pip")
	plant.Env = append(plant.Env, "npm_config_cache="+r.Dir+"/.cache")
	result, err := r.try(plant)
	fixture.Must(t, err)
	r.expect(result.ExitCode == 0, result, "the symlink to be made")
	result = r.withoutKey(r.works("not cat ~/.cache/pip/id; test -e ~/.cache/pip/host"))
	r.expect(slices.Contains(result.Enforcement.Missing, cordon.GuaranteeHostCaches), result, "the cache to be missing")
}

func TestCachesWorkWithAMountBelowTheHomeDirectory(t *testing.T) {
	r := cacheRig(t)
	r.Sh("mkdir ~/mnt")
	r.cached("echo before >~/.npm/f")
	withMount := []string{"unshare", "-rm", "sh", "-ec", `mount -t tmpfs none ~/mnt; exec "$0" "$@"`}
	r.succeeds(r.startElsewhere("grep -q host ~/.npm/host; echo during >~/.npm/f", withMount...))
	// The older file must not come back with the mount gone.
	r.cached("grep -q during ~/.npm/f")
}
