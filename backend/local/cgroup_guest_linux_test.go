//go:build guest

// These tests need a cgroup that is theirs to change, so only scripts/qemu runs them.

package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/cgroup"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// findGroup sets $g to the shell's cgroup.
const findGroup = `read g </proc/self/cgroup; g=` + cgroup.Mount + `${g#0::}; `

func inEachPlace(t *testing.T, test func(r *rig)) {
	t.Helper()
	t.Run("namespaces", func(t *testing.T) { test(newRig(t)) })
	t.Run("landlock", func(t *testing.T) {
		r := newRig(t)
		r.backend.noNamespaces = true
		test(r)
	})
	t.Run("lasting", func(t *testing.T) {
		r := newRig(t)
		r.lasting(cordon.Sandbox{})
		test(r)
	})
}

// unit is the cgroup above the test's own.
func (r *rig) unit() string { return filepath.Dir(r.Sh(findGroup + "printf $g")) }

func (r *rig) inCgroup() bool {
	return strings.Contains(r.works(findGroup+"echo $g").Stdout, "/cordon-run-")
}

func (r *rig) groups() []string {
	groups, _ := filepath.Glob(r.unit() + "/cordon-run-*")
	return groups
}

func TestLandlockIsTheOldestSupported(t *testing.T) {
	if abi := landlock.ABI(); abi != landlock.MinABI {
		t.Errorf("got version %d", abi)
	}
}

func TestARunHasACgroupToItself(t *testing.T) {
	inEachPlace(t, func(r *rig) {
		r.policy.Limits.Memory, r.policy.Limits.MaxProcs = 64<<20, 7
		own := r.Sh("cat /proc/self/cgroup")
		result := r.works(findGroup + `cd $g; for f in memory.max memory.swap.max pids.max pids.current; do read v <$f; echo $v; done`)
		r.expect(result.Stdout == "67108864\n0\n7\n1\n", result, "the limits, and the shell alone under them")
		// It starts with the same signal mask as outside, and is no longer traced.
		args := []string{"grep", "-E", "^(SigBlk|TracerPid)", "/proc/self/status"}
		want, _ := exec.Command(args[0], args[1:]...).Output()
		result, err := r.try(cordon.Command{Args: args, Env: r.Env()})
		fixture.Must(r, err)
		r.expect(result.Stdout == string(want), result, string(want))
		if left := r.groups(); len(left) > 0 || r.Sh("cat /proc/self/cgroup") != own {
			r.Errorf("%v are left, or the caller has moved", left)
		}
	})
}

// No sample sees what is in pipes. 12 of them hold 12 MiB.
func (r *rig) fillPipes(limit int64) *cordon.Result {
	r.policy.Limits.Memory = limit
	return r.run(`python3 -ISc '
import fcntl, os, time
for _ in range(12):
    w = os.pipe()[1]; fcntl.fcntl(w, fcntl.F_SETPIPE_SZ, 1 << 20)
    for _ in range(256): os.write(w, bytes(4096))
time.sleep(.3)'; true`)
}

func (r *rig) forkOnce(limit int) *cordon.Result {
	r.policy.Limits.MaxProcs = limit
	result, err := r.try(cordon.Command{Args: []string{"sh", "-c", "(echo >forked); true"}, Env: r.Env()})
	fixture.Must(r, err)
	return result
}

func TestTheKernelHoldsTheMemoryLimit(t *testing.T) {
	inEachPlace(t, func(r *rig) {
		hits := func() string { return r.Sh("grep -w oom " + r.unit() + "/memory.events") }
		before := hits()
		result := r.fillPipes(64 << 20)
		r.expect(result.ExitCode == 0 && hits() == before, result, "success")
		result = r.fillPipes(10 << 20)
		r.expect(result.Limit == cordon.LimitMemory && hits() != before, result, "the memory limit, on the kernel's record too")
		// Far less than the supervisor needs.
		result = r.fillPipes(64 << 10)
		r.expect(result.Limit == cordon.LimitMemory, result, "the memory limit")
	})
}

func TestTheKernelHoldsTheProcessLimit(t *testing.T) {
	inEachPlace(t, func(r *rig) {
		result := r.forkOnce(1)
		r.expect(result.Limit == cordon.LimitProcesses, result, "the process limit")
		r.Sh("test ! -e forked")
		result = r.forkOnce(2)
		r.expect(result.ExitCode == 0, result, "success")
		r.Sh("test -e forked")

		// The policy's limit is out of reach here, so no sample can be the cause.
		r.policy.Limits.MaxProcs = 1000
		wait := r.start("mkfifo cue; echo >up; read line <cue; (echo >late); true")
		r.awaitFile("up")
		r.Write(r.groups()[0]+"/pids.max", "1")
		r.Sh("echo >cue")
		result = wait()
		r.expect(result.Limit == cordon.LimitProcesses, result, "the process limit")
		r.Sh("test ! -e late")
	})
}

func TestWithoutDelegationLimitsAreSampled(t *testing.T) {
	r := newRig(t)
	if r.inCgroup() || r.Sh("cat "+r.unit()+"/cgroup.subtree_control") != "" {
		t.Error("a cgroup that is not ours was divided")
	}
	result := r.fillPipes(10 << 20)
	r.expect(result.ExitCode == 0, result, "success")
	r.policy = r.Policy()
	result = r.forkOnce(1)
	r.expect(result.Stderr == "", result, "no complaint of a refused fork")
}

func TestACommandCannotLeaveOrChangeItsCgroup(t *testing.T) {
	// It prints the errno of a fork into the caller's cgroup.
	forkOut := fmt.Sprintf(`python3 -ISc '
import ctypes, os, sys
c = ctypes.CDLL(None, use_errno=True)
args = (ctypes.c_uint64 * 11)(%d, 0, 0, 0, 17, 0, 0, 0, 0, 0, os.open(sys.argv[1], os.O_PATH))
if c.syscall(%d, args, 88): print(ctypes.get_errno())' $g/../main`, uint64(unix.CLONE_INTO_CGROUP), unix.SYS_CLONE3)
	inEachPlace(t, func(r *rig) {
		result := r.run(findGroup + `for try in "echo 0 >$g/../main/cgroup.procs" "echo max >$g/memory.max" "echo max >$g/pids.max" \
			"echo -pids >$g/../cgroup.subtree_control" "mkdir $g/sub"; do eval "$try" && echo "$try"; done; ` + forkOut)
		r.expect(result.Stdout == fmt.Sprintln(int(unix.ENOSYS)) && result.Elevation == nil, result, "only failures, and no proposal")
		r.Sh(findGroup + `echo 0 >$g/../main/cgroup.procs; test $(` + forkOut + `) = 0`)
	})
}

func TestACgroupIsLeftAloneUnlessItIsOursToDivide(t *testing.T) {
	r := newRig(t)
	for _, change := range [][2]string{
		{"mkdir $g/../other", "rmdir $g/../other"},
		{"echo 900 >$g/pids.max", "echo max >$g/pids.max"},
	} {
		before := r.inCgroup()
		r.Sh(findGroup + change[0])
		after := r.inCgroup()
		if r.Sh(findGroup + change[1]); !before || after {
			t.Errorf("%s: a cgroup before: %v, and after: %v", change[0], before, after)
		}
	}
}

func TestWhereTracingIsForbiddenLimitsAreSampled(t *testing.T) {
	r := newRig(t)
	for action, want := range map[seccomp.Action]bool{seccomp.Allow: true, seccomp.Fail(unix.EACCES): false, unix.SECCOMP_RET_KILL_PROCESS: false} {
		var result *cordon.Result
		done := make(chan error)
		go func() {
			runtime.LockOSThread() // never unlocked, so the thread ends with this function
			err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), seccomp.Compile([]seccomp.Rule{{Call: unix.SYS_PTRACE, Then: action}}).Install())
			if err == nil {
				result, err = r.try(r.command("cat /proc/self/cgroup"))
			}
			done <- err
		}()
		fixture.Must(t, <-done)
		r.expect(result.ExitCode == 0 && strings.Contains(result.Stdout, "/cordon-run-") == want, result, fmt.Sprint("success, and a cgroup: ", want))
	}
}

func TestALaterRunClearsUpAfterACrash(t *testing.T) {
	r := newRig(t)
	wait := r.start("mkfifo cue; touch up; read line <cue")
	r.awaitFile("up")
	// What a crash leaves is a cgroup that nobody has locked.
	left := r.unit() + "/cordon-run-crashed"
	fixture.Must(t, os.Mkdir(left, 0o755))
	orphan := exec.Command("sleep", "600")
	fixture.Must(t, orphan.Start())
	r.Write(left+"/cgroup.procs", fmt.Sprint(orphan.Process.Pid))
	r.works("true")
	if err := orphan.Wait(); err == nil {
		t.Error("the orphan was not killed")
	}
	r.works("true")
	if groups := r.groups(); len(groups) != 1 || groups[0] == left {
		t.Fatalf("want only the living run's cgroup, got %v", groups)
	}
	r.Sh("echo >cue")
	result := wait()
	r.expect(result.ExitCode == 0, result, "success")
}
