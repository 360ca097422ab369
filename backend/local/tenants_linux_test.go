package local

import (
	"os/exec"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestWithoutNamespacesATenantSeesOnlyItsOwnProcesses(t *testing.T) {
	other := exec.Command("sleep", "987.654")
	fixture.Must(t, other.Start())
	t.Cleanup(func() {
		_ = other.Process.Kill()
		_ = other.Wait()
	})
	const seen = `{ cat /proc/[0-9]*/cmdline /proc/[0-9]*/task/*/cmdline; ps -eo args; } 2>/dev/null | grep -ac '987[.]654'`
	withoutNamespaces(t, func(r *rig) {
		r.works("test $(" + seen + ") != 0")
		r.backend.forTenants = true
		r.works("test $(" + seen + ") = 0")
		r.works(`sleep 60 & ps -o pid= -p $! | grep -q $!; kill $!
			read -r pid _ </proc/self/stat; test $pid = $$
			cat /proc/cpuinfo /proc/mounts /proc/self/maps /proc/thread-self/stat /proc/sys/kernel/pid_max <(echo a) >/dev/null
			ls /proc/self/fd >/dev/null; not head -c 8 /proc/self/pagemap; not head -c 1 /proc/kallsyms`)
	})
}
