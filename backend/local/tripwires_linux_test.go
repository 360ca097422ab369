package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/fuse"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const hasTripwires = `grep -q "^cordon . fuse " /proc/self/mounts`

func newTripwireRig(t *testing.T) *rig {
	t.Helper()
	if err := fuse.Check(); err != nil {
		t.Fatalf("%v; as root, run: go test -exec $PWD/scripts/unprivileged", err)
	}
	return newRig(t)
}

// inFile keeps a script's words off the command line, where some would choose the listener.
func (r *rig) inFile(script string) string {
	r.Write("$WS/script", script)
	return hasTripwires + " || exit 99; . ./script"
}

func TestWhereTripwiresAreUsed(t *testing.T) {
	r := newTripwireRig(t)
	r.works(hasTripwires)
	r.works("cd $WS; " + hasTripwires)
	r.works("ls / >/dev/null; not " + hasTripwires)
	r.works("cd /tmp; not " + hasTripwires)
	r.works(": go build; test -d .; " + hasTripwires)
	for _, tests := range []string{"go test ./...", "./mvnw -o -q test", "npm run test", "python -m pytest"} {
		r.works(": " + tests + "; not " + hasTripwires)
	}
	r.backend.noTripwires = true
	r.works("not " + hasTripwires)
}

func TestTheRootLooksLikeTheHosts(t *testing.T) {
	r := newTripwireRig(t)
	const describe = `ls -A /; for f in /*; do stat -c '%N %F' $f; done; stat -fc %b /; stat -c %a /; realpath /bin/sh /usr/../etc`
	result := r.works(r.inFile(describe))
	r.expect(result.Stdout == r.Sh(describe), result, "what the host shows")
}

func TestAWalkOfOneFileSystemGetsPastTheRoot(t *testing.T) {
	r := newTripwireRig(t)
	// Python has a signal handler, so it is traced already. In /tmp it also stops at each syscall.
	const describe = `find / -xdev -maxdepth 2 -path '/[!u]*' -prune -o -path /usr/bin -print
		stat -c '%d %i' / /usr/..; test / -ef /usr/..
		for dir in . /tmp; do (cd $dir; python3 -c 'import os
print(os.stat("/").st_dev, os.fstat(os.open("/", 0)).st_ino, os.path.ismount("/usr"))'); done`
	result := r.works(r.inFile(describe))
	r.expect(result.Stdout == r.Sh(describe), result, "what the host shows")
}

func TestEachWayToReadAHiddenFileTrips(t *testing.T) {
	const enter = `d = os.open(os.path.expanduser("~"), os.O_PATH); `
	for name, c := range map[string]struct{ script, target string }{
		"open":                  {"cat ~/.ssh/id", "$HOME/.ssh/id"},
		"deep down":             {"cat ~/.ssh/a/b/key", "$HOME/.ssh/a/b/key"},
		"stat":                  {"stat ~/.ssh/a/b/key", "$HOME/.ssh/a/b/key"},
		"access":                {"test -r ~/.ssh/id", "$HOME/.ssh/id"},
		"a listing":             {"ls ~/.ssh", "$HOME/.ssh"},
		"a file":                {"cat ~/.netrc", "$HOME/.netrc"},
		"a copy":                {"cp -a ~/.netrc copy", "$HOME/.netrc"},
		"from inside":           {"cd ~/.ssh; cat id", "$HOME/.ssh/id"},
		"by a descriptor":       {`py '` + enter + `os.open(".ssh/id", 0, dir_fd=d)'`, "$HOME/.ssh/id"},
		"as a handle":           {`py '` + enter + `os.open(".ssh/id", os.O_PATH, dir_fd=d)'`, "$HOME/.ssh/id"},
		"not dumpable":          {`py 'ctypes.CDLL(None).prctl(4, 0); os.stat(os.path.expanduser("~/.ssh/id"))'`, "$HOME/.ssh/id"},
		"an unreadable program": {"install -m 111 /bin/cat x; ./x ~/.ssh/id", "$HOME/.ssh/id"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTripwireRig(t)
			r.Write("$HOME/.ssh/a/b/key", fixture.FakeKey)
			r.Write("$HOME/.netrc", fixture.FakeKey)
			result := r.withoutKey(r.denied(r.inFile(c.script), "read "+c.target))
			r.expect(len(result.Denials) == 1, result, "one denial")
			r.elevate(result)
			r.works(r.inFile(c.script))
		})
	}
}

func TestAMissingNameInAHiddenDirectoryIsNoDenial(t *testing.T) {
	r := newTripwireRig(t)
	r.works(r.inFile(`for p in none none/below; do not test -e ~/.ssh/$p; not cat ~/.ssh/$p; not cd ~/.ssh/$p; done`))
}

func TestEveryOneOfManyCallersIsCounted(t *testing.T) {
	r := newTripwireRig(t)
	result := r.run(r.inFile(`for _ in {1..20}; do (for _ in {1..10}; do test -r ~/.ssh/id; done) & done 2>/dev/null; wait`))
	r.expect(len(result.Denials) == 1 && result.Denials[0].Count == 200, result, "200 denied calls")
}

func TestEachOfManyThreadsIsCountedAtTheGate(t *testing.T) {
	r := newTripwireRig(t)
	host := fixture.TempIn(t, "/tmp")
	result := r.run(r.inFile(`py 'import threading
def look():
    for _ in range(3): os.path.exists("/tmp/none"); os.path.exists("` + host + `"); turn.wait()
turn, threads = threading.Barrier(50), [threading.Thread(target=look) for _ in range(50)]
for thread in threads: thread.start()'`))
	r.expect(len(result.Denials) == 1 && result.Denials[0].Count == 150, result, "150 denied calls")
}

func TestTheHostsTempFilesTrip(t *testing.T) {
	for name, script := range map[string]string{
		"by its path":      "test -f %s/f && cat %[1]s/f",
		"from /tmp":        "cd /tmp; test -f ..%s/f && cat %[1]s/f",
		"through /proc":    "cd /tmp; test -f /proc/self/cwd/..%s/f && cat %[1]s/f",
		"from its place":   "mkdir -p %s; cd %[1]s; sh -c 'test -f f && cat f'",
		"from one's own":   "cd $(mktemp -d); cat ../..%s/f",
		"by an argument":   "cd $(mktemp -d); cp -r ../..%s/f . && cat f",
		"in shell text":    "sh -c 'cd $(mktemp -d); test -f ../..%s/f && cat %[1]s/f'",
		"by a symlink":     "ln -sfn %s /tmp/link; test -e /tmp/own; test -f /tmp/link/f && cat /tmp/link/f",
		"beside one's own": "mkdir -p %s; test -d %[1]s; test -d %[1]s; test -f %[1]s/f && cat %[1]s/f",
		"past a shut one":  "mkdir -pm 0 $WS/shut; cd /tmp; cd $WS/shut || test -f ..%s/f && cat %[1]s/f",
	} {
		t.Run(name, func(t *testing.T) {
			r := newTripwireRig(t)
			host := fixture.TempIn(t, "/tmp")
			r.Write(host+"/f", "host")
			r.works(r.inFile("echo own >/tmp/own; cat /tmp/own; cd /tmp; cat own; not cat none /tmp/none"))
			script := r.inFile(fmt.Sprintf(script, host))
			r.elevate(r.denied(script, "read "+host+"/f"))
			result := r.works(script)
			r.expect(result.Stdout == "host", result, "the host's file")
		})
	}
}

func TestAHostsTempDirectoryIsReportedFromADescriptor(t *testing.T) {
	r := newTripwireRig(t)
	host := fixture.TempIn(t, "/tmp")
	script := r.inFile(`py 'os.open("` + filepath.Base(host) + `", os.O_DIRECTORY, dir_fd=os.open("/tmp", 0))'`)
	r.elevate(r.denied(script, "read "+host))
	r.works(script)
}

func TestAnUnlistedPlaceTrips(t *testing.T) {
	r := newTripwireRig(t)
	r.policy.Files.ReadScope = cordon.ReadListed
	script := r.inFile("stat $OUT/old.txt")
	r.elevate(r.denied(script, "read $OUT/old.txt"))
	r.works(script)
}

func TestATripIsGrantedInPlace(t *testing.T) {
	r := newTripwireRig(t)
	r.Write("$HOME/.ssh/a/b/key", "deep")
	r.Write("$HOME/.netrc", "file")
	host := fixture.TempIn(t, "/tmp")
	r.Write(host+"/f", "temp")
	script := r.inFile("for f in ~/.ssh/a/b/key ~/.netrc " + host + "/f; do if test -r $f; then cat $f; fi; done")
	result, questions := r.asking(script, exactly)
	r.expect(result.Stdout == "deepfiletemp" && !result.Restricted && len(questions) == 3, result, "three grants")
	result, _ = r.asking(script, no)
	r.expect(result.Stdout == "" && len(result.Denials) == 3, result, "three denials")
}

func TestAKilledCallerNeedsNoAnswer(t *testing.T) {
	r := newTripwireRig(t)
	script := r.inFile("stat ~/.ssh/id & until test -e asked; do sleep .02; done; kill -9 $!; wait; touch reaped")
	result, _ := r.asking(script, func(context.Context, cordon.Question) cordon.Grant {
		r.Write("$WS/asked", "")
		r.awaitFile("reaped")
		return cordon.Grant{}
	})
	r.expect(result.ExitCode == 0 && result.Stdout == "" && len(result.Denials) == 1, result, "a denial")
}

// serverOf returns the PID of the init process that is above a command.
func serverOf(t *testing.T) (pid int) {
	t.Helper()
	fixture.Await(t, "the init process", func() bool {
		tasks, _ := os.ReadDir("/proc/self/task")
		for _, task := range tasks {
			children, _ := os.ReadFile("/proc/self/task/" + task.Name() + "/children")
			for child := range strings.FieldsSeq(string(children)) {
				mounts, _ := os.ReadFile("/proc/" + child + "/mounts")
				if strings.Contains(string(mounts), "cordon / fuse ") {
					pid, _ = strconv.Atoi(child)
				}
			}
		}
		return pid != 0
	})
	return pid
}

// withServerSignalled runs a command that reads a key over and over, and holds a lock for as long as it lives.
func (r *rig) withServerSignalled(ctx context.Context, signal unix.Signal, then func()) (*cordon.Result, error) {
	r.Helper()
	script := r.inFile(`exec 9>held; flock 9; touch started; while :; do grep -r . ~/.ssh >>leaked; done 2>&9`)
	prepared, err := r.backend.Prepare(ctx, r.command(script), r.policy)
	fixture.Must(r, err)
	defer prepared.Close()
	go func() {
		r.awaitFile("leaked")
		_ = unix.Kill(serverOf(r.T), signal)
		then()
	}()
	return prepared.Run(ctx)
}

func TestAStalledServerOpensNothingAndKeepsNoProcess(t *testing.T) {
	r := newTripwireRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, _ := r.withServerSignalled(ctx, unix.SIGSTOP, cancel)
	r.expect(result != nil && result.Status == cordon.StatusCanceled && !r.held(), result, "an end to every process")
	r.Sh("test ! -s leaked")
}

// freezeServer stops the server's thread alone, and returns when that has ended.
func freezeServer(t *testing.T, frozen func()) {
	t.Helper()
	runtime.LockOSThread() // the tracer is this thread
	defer runtime.UnlockOSThread()
	process, server := serverOf(t), 0
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", process))
	for _, thread := range threads {
		const descriptorTables = 2 // KCMP_FILES
		id, _ := strconv.Atoi(thread.Name())
		differs, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(process), uintptr(id), descriptorTables, 0, 0, 0)
		if errno == 0 && differs != 0 {
			server = id
		}
	}
	if err := errors.Join(unix.PtraceSeize(server), unix.PtraceInterrupt(server)); err != nil {
		t.Error(err)
		frozen()
		return
	}
	_, _ = unix.Wait4(server, nil, unix.WALL, nil)
	frozen()
	_, _ = unix.Wait4(server, nil, unix.WALL, nil)
}

func TestAStuckServerKeepsNoProcess(t *testing.T) {
	r := newTripwireRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.policy.Ask, r.policy.Limits.Grace = true, time.Millisecond
	prepared, err := r.backend.Prepare(ctx, r.command(r.inFile(`exec 9>held; flock 9; stat ~/.ssh/id`)), r.policy)
	fixture.Must(t, err)
	defer prepared.Close()
	_, err = prepared.(cordon.Holding).RunAsking(ctx, func(context.Context, cordon.Question) cordon.Grant {
		freezeServer(t, cancel)
		return cordon.Grant{}
	})
	if err == nil || r.held() {
		t.Fatalf("got %v, and a process is left: %v", err, r.held())
	}
}

func TestADeadServerEndsTheRun(t *testing.T) {
	r := newTripwireRig(t)
	result, err := r.withServerSignalled(t.Context(), unix.SIGKILL, func() {})
	r.expect(err != nil && strings.Contains(err.Error(), "killed") && !r.held(), result, "a failure, and no process left")
	r.Sh("test ! -s leaked")
}

func TestAMaskedFileCanBeMappedAndCopiedWithItsAttributes(t *testing.T) {
	r := newTripwireRig(t)
	r.Write("$HOME/.npmrc", "fund=false\n//r.test/:_authToken="+fixture.FakeKey+"\n")
	const script = `cp -a ~/.npmrc copy; grep fund copy; py 'import mmap
file = open(os.path.expanduser("~/.npmrc"))
assert os.listxattr(file.name) == []
assert mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).read() == open("copy", "rb").read()'; cat copy`
	r.withoutKey(r.works(r.inFile(script)))
}

func TestTheServerDoesNotWaitForAPageOfAMaskedFile(t *testing.T) {
	r := newTripwireRig(t)
	r.Write("$HOME/.npmrc", "fund=false\n//r.test/:_authToken="+fixture.FakeKey+"\n")
	// The path ends shortly before a page of the file, which nothing has read yet.
	r.works(r.inFile(`touch /tmp/own; test -e /tmp/own; py 'import mmap
libc, size, FIXED = ctypes.CDLL(None), mmap.PAGESIZE, 0x10
pages, path = mmap.mmap(-1, 2 * size), b"/tmp/own".ljust(64, b"\0")
pages[size - len(path):size] = path
second = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + size
masked = os.open(os.path.expanduser("~/.npmrc"), os.O_RDONLY); os.fstat(masked)
libc.mmap(ctypes.c_void_p(second), size, mmap.PROT_READ, mmap.MAP_PRIVATE | FIXED, masked, ctypes.c_long(0))
assert libc.access(ctypes.c_void_p(second - len(path)), os.F_OK) == 0
assert pages[size:size + 4] == b"fund"'`))
}
