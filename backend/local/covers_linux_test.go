package local

import (
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestCoversAreReadOnlyAndShareNoMountPoint(t *testing.T) {
	r := newRig(t)
	r.Sh("cd $OUT; mkdir a b c; echo key | tee a/open a/key b/key f g")
	r.policy.Files.Hide = []string{r.Out + "/a", r.Out + "/b", r.Out + "/c", r.Out + "/f", r.Out + "/g"}
	r.policy.Files.Read = []string{r.Out + "/a/open"}
	result := r.run(`cd $OUT; cat a/open; for p in b/open c/open a/key; do test -e $p && echo $p; done
		for p in a b c f g; do awk -v p=$OUT/$p '$5 == p { last = $6 } END { print substr(last, 1, 15) }' /proc/self/mountinfo; done | uniq`)
	r.expect(result.Stdout == "key\nro,nosuid,nodev\n", result, "one open file, under read-only covers")
}

// Its overlay is made before the search finds that.
func TestACacheThatIsPrivateIsNotAttached(t *testing.T) {
	r := cacheRig(t)
	r.Write("$HOME/.own/host", fixture.FakeKey)
	cmd := r.command("cat ~/.npm/host ~/.own/host")
	cmd.Env = append(cmd.Env, "CARGO_HOME="+r.Dir+"/.own")
	for mode, want := range map[string]string{"755": "host\n" + fixture.FakeKey, "700": "host\n"} {
		r.Sh("chmod 644 ~/.own/host; chmod " + mode + " ~/.own")
		result, err := r.try(cmd)
		fixture.Must(t, err)
		r.expect(result.Stdout == want && len(result.Enforcement.Missing) == 0, result, "mode "+mode+" to decide")
		r.expect(len(r.holderFiles()) == 0, result, "every cache released")
	}
}
