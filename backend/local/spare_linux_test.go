package local

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// awaitSpare returns the idle first process, and the name of its network.
func awaitSpare(t *testing.T) (pid int, network string) {
	t.Helper()
	fixture.Await(t, "a spare", func() bool {
		children := proctree.Descendants()
		if len(children) != 1 {
			return false
		}
		pid, _ = strconv.Atoi(children[0])
		network, _ = os.Readlink("/proc/" + children[0] + "/ns/net")
		score, _ := os.ReadFile("/proc/" + children[0] + "/oom_score_adj") // the last that is set
		return network != "" && string(score) == "1000\n"
	})
	return pid, network + "\n"
}

func TestASpareServesOneRun(t *testing.T) {
	r := newRig(t)
	stop := KeepSpare()
	defer stop()
	r.works("true")
	for range 3 {
		pid, network := awaitSpare(t)
		result := r.works("test ! -e /dev/shm/mark && touch /dev/shm/mark && readlink /proc/self/ns/net")
		r.expect(result.Stdout == network, result, "a run in "+network)
		if unix.Kill(pid, 0) == nil {
			t.Fatal("the first process outlived its run")
		}
	}
	r.denied("touch $OUT/f", "write $OUT/f")
	stop()
	r.works("true")
	awaitNoProcess(t)
}

func TestASpareThatIsOutOfDateIsNotUsed(t *testing.T) {
	r := newRig(t)
	defer KeepSpare()()
	defer unix.Umask(unix.Umask(0o022))
	r.works("true")

	pid, _ := awaitSpare(t)
	fixture.Must(t, unix.Kill(pid, unix.SIGKILL))
	fixture.Must(t, unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
	r.works("test $(umask) = 0022")

	awaitSpare(t)
	unix.Umask(0o077)
	r.works("test $(umask) = 0077")
}

func TestARunSeesAMountThatCameAfterItsSpare(t *testing.T) {
	if os.Getenv("OWN_MOUNTS") == "" {
		self := exec.Command("unshare", "--map-root-user", "--mount", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		self.Env = append(os.Environ(), "OWN_MOUNTS=1")
		if out, err := self.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	r := newRig(t)
	defer KeepSpare()()
	r.works("true")
	awaitSpare(t)
	fixture.Must(t, unix.Mount("tmpfs", r.Out, "tmpfs", 0, ""))
	defer unix.Unmount(r.Out, unix.MNT_DETACH) //nolint:errcheck // it ends with this process
	r.Write(r.Out+"/mounted", "")
	r.works("test -e $OUT/mounted")
}
