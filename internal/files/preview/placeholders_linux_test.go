package preview_test

import (
	"errors"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

// tryWithoutNamespaces previews a script from a thread whose children cannot mount, as on Ubuntu.
func (r *rig) tryWithoutNamespaces(script string) (result *cordon.Result) {
	r.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this function
		filter := seccomp.Compile([]seccomp.Rule{{Call: unix.SYS_MOUNT, Then: seccomp.Fail(unix.EACCES)}})
		err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), filter.Install())
		if err == nil {
			result, err = r.RunPreview(r.Context(), r.command(script), r.policy)
		}
		done <- err
	}()
	fixture.Must(r, <-done)
	r.check(result.Enforcement.Tier == "landlock", result)
	return result
}

func TestReadingAHiddenFileIsADenialWithoutNamespaces(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir -p 'su[b]' keys/deep; echo SECRET | tee .env 'su[b]/.env' keys/deep/k")
	r.check(r.tryWithoutNamespaces("cat .env").Stdout == "SECRET\n", "the control")
	r.policy.Files.Hide = append(r.policy.Files.Hide, "**/.env", "keys")
	before := r.tree()
	for _, name := range []string{".env", "su[b]/.env", "keys/deep/k"} {
		result := r.tryWithoutNamespaces("cat '" + name + "'")
		named := slices.ContainsFunc(result.Denials, func(d cordon.Denial) bool {
			return d.Op == cordon.OpRead && d.Target == r.Workspace+"/"+name && d.Rule == "hidden"
		})
		r.check(named && result.ExitCode != 0 && result.Stdout == "", result)
		r.check(len(result.Changed)+len(result.SetAside) == 0, result)
	}
	r.is(before)

	r.Sh("rm -r 'su[b]'")
	result := r.tryWithoutNamespaces("cp /bin/true built; ./built")
	r.check(result.ExitCode == 0 && !result.Restricted && slices.Equal(result.Changed, []string{"built"}), result)
	r.does(r.Apply, runner.Review{Run: result.ID, By: "ann"})
	r.check(r.Sh("./built; cat .env keys/deep/k") == "SECRET\nSECRET\n", r.tree())
}
