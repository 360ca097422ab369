package local

import (
	"context"
	"testing"

	"github.com/cordon-run/cordon"
)

// onEachTier runs a test with namespaces and without.
func onEachTier(t *testing.T, name string, test func(r *rig)) {
	t.Helper()
	for tier, noNamespaces := range map[string]bool{"namespaces": false, "landlock": true} {
		t.Run(name+"/"+tier, func(t *testing.T) {
			r := newRig(t)
			r.backend.noNamespaces = noNamespaces
			test(r)
		})
	}
}

// signalsPrelude gives Python the C library's calls, which it does not retry after EINTR.
const signalsPrelude = `
import ctypes, errno, os, signal, socket, struct, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def check(result):
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result
def interrupted(result):
    assert result < 0 and ctypes.get_errno() == errno.EINTR, (result, ctypes.get_errno())
signal.signal(signal.SIGALRM, lambda *_: None)
began = time.monotonic()
for _ in range(50): os.kill(os.getpid(), signal.SIGALRM)
period = max(.0005, (time.monotonic() - began) / 50 * 5)  # an emulator must have time to spare between signals
def timer(on=True): signal.setitimer(signal.ITIMER_REAL, period * on, period)
def churn(name=b"d"):
    for _ in range(200):
        check(libc.mkdir(name, 0o755))
        check(libc.access(name, 0))
        os.close(check(libc.open(name + b"/f", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644)))
        check(libc.rename(name + b"/f", name + b"/g"))
        check(libc.unlink(name + b"/g"))
        check(libc.rmdir(name))
`

func (r *rig) pythonWorks(program string) {
	r.Helper()
	r.Write("$WS/main.py", signalsPrelude+program+"\ntimer(False)\n")
	r.works("python3 -I main.py")
}

// This one is short enough for an emulator.
func TestATimerInterruptsOnlyACallThatBlocks(t *testing.T) {
	newRig(t).pythonWorks(`
os.mkfifo("p"); timer()
for _ in range(300): check(libc.access(b"p", 0))
for _ in range(10): interrupted(libc.open(b"p", os.O_RDONLY))`)
}

func TestSignalsFailNoObservedCall(t *testing.T) {
	for name, program := range map[string]string{
		"a timer": "timer(); churn()",
		"a forked child, with its parent's handler": `
if os.fork() == 0:
    timer(); churn(); os._exit(0)
assert os.wait()[1] == 0`,
		"a thread": `
done = []
thread = threading.Thread(target=lambda: done.append(churn())); thread.start()
timer(); signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]); thread.join()
assert done`,
		"a send that need not wait": `
a, b = socket.socketpair()
data = ctypes.create_string_buffer(1); vector = (ctypes.c_size_t * 2)(ctypes.addressof(data), 1)
message = (ctypes.c_size_t * 7)(0, 0, ctypes.addressof(vector), 1)
timer()
for _ in range(1000): check(libc.sendmsg(a.fileno(), message, 0)); b.recv(1)`,
	} {
		onEachTier(t, name, func(r *rig) { r.pythonWorks(program) })
	}
	onEachTier(t, "a shell's jobs", func(r *rig) {
		r.works(`dash -c 'for i in $(seq 150); do sleep 0.01 & for k in 1 2 3 4 5; do [ -f a.txt ] || exit 1; done; done; wait'`)
	})
}

func TestSignalsInterruptACallThatBlocks(t *testing.T) {
	for name, program := range map[string]string{
		"opening a pipe": `
os.mkfifo("p"); timer()
for _ in range(50): interrupted(libc.open(b"p", os.O_RDONLY)); interrupted(libc.open(b"p", os.O_WRONLY))`,
		"reading": "timer(); interrupted(libc.read(os.pipe()[0], ctypes.create_string_buffer(1), 1))",
	} {
		onEachTier(t, name, func(r *rig) { r.pythonWorks(program) })
	}
}

func TestHeldSignalsArriveWholeAndInOrder(t *testing.T) {
	onEachTier(t, "real-time", func(r *rig) {
		r.Write("$WS/main.c", `
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
static volatile int next;
static void take(int signal, siginfo_t *info, void *context) {
	if (info->si_code != SI_QUEUE || info->si_value.sival_int != next++) _exit(2);
}
int main(void) {
	sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = take, .sa_flags = SA_SIGINFO}, 0);
	if (!fork()) {
		for (int i = 0; i < 2000; i++) { sigqueue(getppid(), SIGRTMIN, (union sigval){i}); if (i % 4 == 0) usleep(200); }
		_exit(0);
	}
	while (next < 2000) if (access("a.txt", F_OK)) return 1;
}`)
		r.works("gcc main.c && ./a.out")
	})
}

func TestTracedProcessesBehaveAsOutside(t *testing.T) {
	for name, program := range map[string]string{
		"stop and continue": `
child = os.fork()
if child == 0:
    os.kill(os.getpid(), signal.SIGSTOP); open("went on", "w"); os._exit(7)
assert os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1]) == signal.SIGSTOP
time.sleep(.1); assert not os.path.exists("went on")
os.kill(child, signal.SIGCONT); assert os.WEXITSTATUS(os.wait()[1]) == 7`,
		"death by a signal": `
child = os.fork()
while child == 0: os.stat(".")
os.kill(child, signal.SIGTERM); assert os.WTERMSIG(os.wait()[1]) == signal.SIGTERM`,
		"execve from a thread": `threading.Thread(target=lambda: os.execvp("true", ["true"])).start(); time.sleep(600)`,
	} {
		onEachTier(t, name, func(r *rig) { r.pythonWorks(program) })
	}
}

func TestDebuggersWork(t *testing.T) {
	for name, script := range map[string]string{
		"strace": `strace -f -o log sh -c 'python3 -Ic "open(\"made\", \"w\")"; true' && grep -q made log`,
		"strace -p": `python3 -Ic 'import ctypes, os
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1)); open("up", "w")  # PR_SET_PTRACER_ANY, for Yama
while "seen" not in open("log").read(): os.access("seen", 0)' &
			until test -e up; do sleep .01; done; strace -e trace=%file -o log -p $!`,
		"gdb": `echo 'int main() { return 3; }' | gcc -g -xc - && gdb -nx -batch -ex 'break main' -ex run -ex continue a.out | grep 'code 03'`,
		"a leak sanitizer": `echo '#include <signal.h>
void take(int n) {} int main() { sigaction(SIGINT, &(struct sigaction){take}, 0); }' | gcc -fsanitize=leak -xc - && ./a.out`,
	} {
		onEachTier(t, name, func(r *rig) { r.works("touch log; " + script) })
	}
}

func TestASignalEndsAProcessThatWaitsForAPerson(t *testing.T) {
	onEachTier(t, "SIGTERM", func(r *rig) {
		script := `python3 -Ic 'import os; open(os.environ["OUT"] + "/f", "w")' & until test -e asked; do sleep .01; done; kill $!; ! wait $!`
		result, _ := r.asking(script, func(ctx context.Context, _ cordon.Question) cordon.Grant {
			r.Write("$WS/asked", "")
			<-ctx.Done()
			return cordon.Grant{}
		})
		r.expect(result.Status == cordon.StatusExited && result.ExitCode == 0 && result.Restricted, result, "an end, and a denial")
	})
}
