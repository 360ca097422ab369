package local

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/proctree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// awaitSpare returns the idle init process, and the name of its network.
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

// spareRig has a repository and a tool cache, and a spare whose network it returns.
func spareRig(t *testing.T) (r *rig, network string) {
	t.Helper()
	r = newRig(t)
	r.Repo().Sh("mkdir ~/.npm; echo first >~/.npm/f")
	t.Cleanup(KeepSpare())
	r.works("true")
	_, network = awaitSpare(t)
	return r, network
}

func TestARunInASpareFollowsTheHost(t *testing.T) {
	for name, c := range map[string]struct{ change, holds string }{
		"a new secret":                {"mkdir ~/.aws; echo key >~/.aws/credentials", "not cat ~/.aws/credentials"},
		"a secret directory replaced": {"rm -r ~/.ssh; mkdir ~/.ssh; echo key >~/.ssh/id", "not cat ~/.ssh/id"},
		"a new protected name":        {"echo mine >.envrc", "not touch .envrc"},
		"the workspace replaced":      {"mv $WS ~/old; cp -r ~/old $WS", "touch here; not touch ~/old/there; not touch .git/hooks/x"},
		"a cache replaced":            {"rm -r ~/.npm; mkdir ~/.npm; echo second >~/.npm/f", "grep -q second ~/.npm/f; touch ~/.npm/g"},
	} {
		t.Run(name, func(t *testing.T) {
			r, network := spareRig(t)
			r.policy.Observe = "off" // so that the mounts alone must hold
			r.Sh(c.change)
			result := r.works("readlink /proc/self/ns/net; " + c.holds)
			r.expect(result.Stdout == network, result, "a run in "+network)
		})
	}
}

func TestASpareIsNoRunInTheWayOfCleaning(t *testing.T) {
	r, _ := spareRig(t)
	r.works("touch /tmp/old ~/.npm/old")
	awaitSpare(t)
	cleaned, err := statedir.Clean(r.State, r.Workspace)
	if err != nil || cleaned.Workspaces != 1 {
		t.Fatalf("got %+v, %v", cleaned, err)
	}
	r.works("test ! -e /tmp/old -a ! -e ~/.npm/old")
}

func TestSparesLeaveNothingBehind(t *testing.T) {
	r := cacheRig(t)
	round := func() int {
		stop := KeepSpare()
		for range 2 {
			r.works("true")
			awaitSpare(t)
		}
		stop()
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	if before, after := round(), round(); after > before {
		t.Errorf("descriptors went from %d to %d", before, after)
	}
	awaitNoProcess(t)
}

func TestARunInASpareSharesItsCachesWithAnotherProgram(t *testing.T) {
	r, _ := spareRig(t)
	r.works("echo mine | tee ~/.npm/f ~/.npm/gone")
	_, network := awaitSpare(t)
	r.elsewhere("echo theirs >~/.npm/f; rm ~/.npm/gone; test ! -e ~/.npm/later")
	r.Write("$HOME/.npm/later", "")
	result := r.works("readlink /proc/self/ns/net; grep -q theirs ~/.npm/f; test ! -e ~/.npm/gone -a -e ~/.npm/later")
	r.expect(result.Stdout == network, result, "a run in "+network)
}
