package local

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon"
)

// An ordinary user's run is the control.
func TestRootLeavesNoSetIDFile(t *testing.T) {
	for name, script := range map[string]string{
		"chmod u+s": "cp /bin/true f; chmod u+s f",
		"chmod g+s": "cp /bin/true f; chmod g+s f",
		"fchmod":    `py 'os.fchmod(os.open("f", os.O_CREAT), 0o4755)'`,
		"open":      `py 'os.open("f", os.O_CREAT, 0o4755)'`,
		"mknod":     `py 'os.mknod("f", 0o104755)'`,
	} {
		onEachTier(t, name, func(r *rig) {
			for _, observe := range []cordon.Observe{cordon.ObserveAll, cordon.ObserveOff} {
				r.policy.Observe = observe
				result := r.run("rm -f f; " + script)
				left := r.Sh("find . -type f -perm /6000") != ""
				root := os.Geteuid() == 0
				r.expect(left != root && (result.ExitCode == 0) != root, result, "a set-ID file unless root ran it")
				r.expect(result.Restricted == (root && observe == cordon.ObserveAll), result, "a denial where one is observed")
			}
		})
	}
	onEachTier(t, "a directory", func(r *rig) {
		r.works("mkdir d; chmod g+s d; test -g d")
		r.denied("chmod g+s $OUT", "write $OUT")
	})
}
