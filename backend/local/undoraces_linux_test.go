package local

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

// runner returns one whose runs are saved.
func (r *rig) runner() *runner.Runner {
	through := &runner.Runner{Backend: r.backend, Store: store.New(r.State, store.Options{})}
	r.Cleanup(func() { _ = through.Store.Close() })
	return through
}

func (r *rig) runSaved(through *runner.Runner, args ...string) *cordon.Result {
	r.Helper()
	result, err := through.Run(r.Context(), cordon.Command{Args: args, Env: r.Env()}, r.policy)
	fixture.Must(r, err)
	r.expect(result.ExitCode == 0, result, "success")
	return result
}

func pythonArgs(script string, args ...string) []string {
	return append([]string{"/usr/bin/python3", "-IS", "-c", script}, args...)
}

// undoRacer makes each call once for each victim in v. Meanwhile a thread turns the decoy's path into the victim's.
const undoRacer = `
import ctypes, os, sys, threading
c, (how, decoy, confined), calls = ctypes.CDLL(None), sys.argv[1:4], sys.argv[4:]
if confined: c.syscall(444, (ctypes.c_uint64 * 1)(2), 8, 0)
path = ctypes.create_string_buffer(decoy.encode() + b'/', 64)
def rewrite():
    while True: path[0] = b'v'; path[0] = decoy.encode()
def swap():
    os.symlink('v', 'l')
    while True: c.rename(decoy.encode(), b'away'); c.rename(b'l', decoy.encode()); c.rename(decoy.encode(), b'l'); c.rename(b'away', decoy.encode())
sys.setswitchinterval(1e-5)
threading.Thread(target=globals()[how], daemon=True).start()
def replace(): open('t', 'w').close(); c.rename(b't', path)
def link(): c.link(path, b'h'); c.truncate(b'h', ctypes.c_long(0)); c.unlink(b'h')
acts = dict(unlink=lambda: c.unlink(path), rmdir=lambda: c.rmdir(path), replace=replace, link=link,
    leave=lambda: c.rename(path, b'gone'), truncate=lambda: c.truncate(path, ctypes.c_long(0)),
    chmod=lambda: c.chmod(path, 0o600), empty=lambda: c.close(c.open(path, 0o1001)),
    create=lambda: c.close(c.open(path, 0o1101, 0o644)))
for call in calls:
    for n in range(40):
        name = b'%s%d\0' % (call.encode(), n)
        ctypes.memmove(ctypes.addressof(path) + 2, name, len(name))
        acts[call]()
c.unlink(b'none') # the last call was not cut short
os._exit(0)
`

// Among the decoys, d has files like the victims, e is empty, and f is a file.
const undoRaceTree = `
import os, shutil, sys
for top in 'vde': shutil.rmtree(top, True); os.mkdir(top)
open('f', 'w').close()
for name in [top + '/' + call + str(n) for top in 'vd' for call in sys.argv[1:] for n in range(40)]:
    os.mkdir(name) if 'rmdir' in name else open(name, 'w').write(name)
`

func (r *rig) plantVictims(calls []string) {
	r.Write("$OUT/tree.py", undoRaceTree)
	r.Sh("rm -rf ./*; python3 -IS $OUT/tree.py " + strings.Join(calls, " "))
}

func (r *rig) victims() []string {
	return strings.Fields(r.Sh("find v -mindepth 1 -type f -printf '%p,%m,%s ' -o -printf '%p ' | xargs -n1000 | tr ' ' '\\n' | sort"))
}

func TestARaceDestroysNothingUnsaved(t *testing.T) {
	performed := strings.Fields("unlink rmdir replace leave link truncate chmod empty")
	onBothTiers(t, func(r *rig) {
		through := r.runner()
		for _, c := range []struct {
			how, decoy, confined string
			calls                []string
			// mayMark is set where the kernel makes the call, so that a race can only be noticed.
			mayMark bool
		}{
			{how: "rewrite", decoy: "d", calls: performed},
			{how: "rewrite", decoy: "e", calls: performed},
			{how: "rewrite", decoy: "f", calls: append(performed, "create")},
			{how: "swap", decoy: "d", calls: performed},
			{how: "rewrite", decoy: "e", calls: []string{"create"}, mayMark: true},
			{how: "swap", decoy: "e", calls: []string{"create"}, mayMark: true},
			{how: "rewrite", decoy: "d", confined: "yes", calls: []string{"unlink", "replace"}, mayMark: true},
		} {
			r.plantVictims(c.calls)
			before := r.victims()
			result := r.runSaved(through, pythonArgs(undoRacer, append([]string{c.how, c.decoy, c.confined}, c.calls...)...)...)
			if result.Undo != nil {
				_, err := through.Undo(r.Context(), runner.Review{Run: result.ID})
				if c.mayMark && !result.Undo.Saved {
					r.expect(err != nil, result, "a refusal to undo a part")
					continue
				}
				r.expect(err == nil && result.Undo.Saved, result, fixture.JSON([]any{"an undo", c.how, c.decoy, err}))
			}
			r.expect(slices.Equal(r.victims(), before), result, fixture.JSON([]any{"every victim back", c.how, c.decoy}))
		}
	})
}

// The control: where nothing is saved the kernel makes the call, and the racer gets it past the broker.
func TestTheRacerWinsWhereNothingIsSaved(t *testing.T) {
	onEachTier(t, "unlink", func(r *rig) {
		const rounds = 200
		for range rounds {
			r.plantVictims([]string{"unlink"})
			result, err := r.try(cordon.Command{Args: pythonArgs(undoRacer, "rewrite", "e", "", "unlink"), Env: r.Env()})
			fixture.Must(r, err)
			if removed := 40 - len(r.victims()); removed > len(result.Changed) {
				return
			}
		}
		r.Fatal("no file was removed unseen")
	})
}

// oddCalls prints what each call does with each odd path, in a tree that it makes anew whenever that has changed.
const oddCalls = `
import ctypes, errno, os, shutil, stat, tempfile
c = ctypes.CDLL(None, use_errno=True)
os.umask(0o027)
def tree(top):
    return [(e.path, oct(e.stat(follow_symlinks=False).st_mode), e.is_file(follow_symlinks=False) and e.stat().st_size, e.is_dir(follow_symlinks=False) and tree(e.path))
        for e in sorted(os.scandir(top), key=lambda e: e.name)]
def plant():
    os.path.isdir('t') and [os.chmod(os.path.join(d, n), 0o700) for d, ns, _ in os.walk('t') for n in ns if not os.path.islink(os.path.join(d, n))]
    shutil.rmtree('t', True)
    for d in ['t', 't/e', 't/d', 't/ro']: os.mkdir(d)
    for f in ['t/f', 't/g', 't/d/f', 't/ro/f']: open(f, 'w').write(f)
    for name, to in dict(lf='f', le='e', ln='none', loop='loop', fs='f/', ns='none/').items(): os.symlink(to, 't/' + name)
    os.chmod('t/ro', 0o500)
def opens(p, flags):
    fd = c.open(p, flags, 0o666)
    return fd if fd < 0 else c.close(fd)
calls = dict(unlink=c.unlink, rmdir=c.rmdir, away=lambda p: c.rename(p, b't/new'), over=lambda p: c.rename(b't/g', p),
    dirover=lambda p: c.rename(b't/d', p), keep=lambda p: c.renameat2(-100, b't/g', -100, p, 1),
    link=lambda p: c.link(p, b't/new'), linkto=lambda p: c.link(b't/g', p), chmod=lambda p: c.chmod(p, 0o700),
    truncate=lambda p: c.truncate(p, ctypes.c_long(1)), create=lambda p: opens(p, 0o1101), empty=lambda p: opens(p, 0o1001),
    nofollow=lambda p: opens(p, 0o401101))
odd = 'f f/ f/x e e/ e/. e/.. d d/./f le/../f lf lf/ le le/ le/. ln ln/ ns loop loop/x none none/ none/x none/../f ro/f ro/new'
plant(); first = tree('t')
for name, call in calls.items():
    for p in [b't/' + p.encode() for p in odd.split() + ['n' * 300]] + [b'', None]:
        failed = call(p) < 0 and errno.errorcode[ctypes.get_errno()]
        now = tree('t')
        print(name, p and p[:20], failed, now != first and now)
        if now != first: plant()
def attempt(what, do):
    try: print(what, do())
    except OSError as e: print(what, errno.errorcode[e.errno])
attempt('path', lambda: os.fchmod(os.open('t/f', os.O_PATH), 0o600))
attempt('slash in a symlink', lambda: os.truncate('t/fs', 0))
attempt('closed', lambda: os.fchmod(99, 0o600))
attempt('closed directory', lambda: os.unlink('f', dir_fd=99))
attempt('pipe', lambda: os.fchmod(os.pipe()[0], 0o600))
attempt('flags', lambda: c.unlinkat(-100, b't/f', 1))
old = os.open('t/f', os.O_RDONLY); os.rename('t/g', 't/f')
attempt('replaced', lambda: (os.fchmod(old, 0o400), os.fstat(old).st_mode, os.stat('t/f').st_mode))
unnamed = os.open('t', os.O_TMPFILE | os.O_WRONLY, 0o600)
attempt('unnamed', lambda: (c.linkat(-100, b'/proc/self/fd/%d' % unnamed, -100, b't/named', 0x400), os.stat('t/named').st_nlink))
gone = os.open('t/e', os.O_RDONLY); os.rmdir('t/e')
attempt('removed directory', lambda: os.unlink('f', dir_fd=gone))
attempt('in a removed directory', lambda: os.open('f', os.O_CREAT | os.O_WRONLY, dir_fd=gone))
attempt('up from a removed directory', lambda: (os.rename('../f', './..//g', src_dir_fd=gone, dst_dir_fd=gone), os.path.exists('t/g')))
with tempfile.TemporaryDirectory() as private:
    open(private + '/f', 'w').close(); os.symlink(private, 't/private')
    for p in ['t/private/f/x', 't/private/f/', 't/private/none/x', '/proc/self/cwd/t/g/x']: attempt(p, lambda: os.unlink(p))
os.chmod('t/ro', 0o700); shutil.rmtree('t')
`

func TestCallsThatTheBrokerMakesEndAsTheyDoOutside(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$OUT/odd.py", oddCalls)
		outside := strings.Split(strings.TrimSpace(r.Sh("python3 -IS $OUT/odd.py")), "\n")
		result := r.runSaved(r.runner(), pythonArgs(oddCalls)...)
		inside := strings.Split(strings.TrimSpace(result.Stdout), "\n")
		r.expect(len(inside) == len(outside), result, "a line for each call")
		for i := range outside {
			if inside[i] != outside[i] {
				r.Errorf("outside: %.200s\ninside:  %.200s", outside[i], inside[i])
			}
		}
		if result.Undo != nil && !result.Undo.Saved {
			r.Errorf("not saved: %s", result.Undo.Reason)
		}
	})
}

func TestHonestRunsAreSavedWhole(t *testing.T) {
	const work = `rm -f none none/x a.txt/x; mkdir -p full/d; not rmdir full
		for job in 1 2 3 4; do (for n in {1..15}; do
			mkdir -p out/d; echo $n >out/d/same; echo >out/d/$job; mv out/d/$job out/d/last; rm -rf out/d; echo >/tmp/honest$$; rm -f /tmp/honest$$
		done 2>/dev/null || true) & done; wait
		py 'import threading
def work():
    for n in range(50):
        for do in (lambda: open("same", "w").close(), lambda: os.chmod("same", 0o600), lambda: os.rename("same", "last"), lambda: os.unlink("last")):
            try: do()
            except FileNotFoundError: pass
for n in range(4): threading.Thread(target=work).start()'
		echo more >>a.txt; git commit -qam more; git gc -q --prune=now`
	for name, prelude := range map[string]string{
		"plain":                     "",
		"beside own Landlock rules": `py 'ctypes.CDLL(None).syscall(444, (ctypes.c_uint64 * 1)(2), 8, 0)'; `,
	} {
		onEachTier(t, name, func(r *rig) {
			r.Repo()
			result := r.runSaved(r.runner(), r.command(prelude+work).Args...)
			r.expect(result.Undo.Saved, result, "a run that is saved whole")
		})
	}
}

func TestCallsThatFailUnforeseenLeaveARunSavedWhole(t *testing.T) {
	onEachTier(t, "no descriptor left", func(r *rig) {
		script := `ulimit -n 20; py 'c = ctypes.CDLL(None); assert min(c.open(b"%d" % n, 0o1101, 0o644) for n in range(20)) < 0'`
		result := r.runSaved(r.runner(), r.command(script).Args...)
		r.expect(result.Undo.Saved, result, "a run that is saved whole")
	})
	t.Run("behind a closed directory in /tmp", func(t *testing.T) {
		r := newRig(t)
		script := `set -e; touch new; mkdir -p /tmp/a/b; cd /tmp/a/b; touch f; chmod 0 ..; rm f; chmod 700 /tmp/a`
		result := r.runSaved(r.runner(), r.command(script).Args...)
		r.expect(result.Undo.Saved, result, "a run that is saved whole")
	})
}

func TestTheBrokerRemovesNothingThatTheCallerCouldNot(t *testing.T) {
	onEachTier(t, "its own Landlock rules", func(r *rig) {
		r.Sh("touch one two")
		result := r.runSaved(r.runner(), r.command(`py 'c = ctypes.CDLL(None); assert c.unlink(b"one") == 0
assert c.syscall(446, c.syscall(444, (ctypes.c_uint64 * 1)(1 << 5), 8, 0), 0) == 0
assert c.unlink(b"two") < 0 and c.rename(b"two", b"three") < 0'`).Args...)
		r.expect(result.Undo.Saved, result, "a run that is saved whole")
		r.Sh("test -e two")
	})
}

func TestChangesFromARemovedWorkingDirectoryAreUndone(t *testing.T) {
	for name, script := range map[string]string{
		"a removal": `cd a; rm -r ../*`,
		"a write":   `cd a/b; rm -r "${PWD%/b}"; echo lost >../../v/notes; chmod 600 ./../../v/other`,
	} {
		onEachTier(t, name, func(r *rig) {
			r.Sh("mkdir -p a/b v; echo precious | tee v/notes v/other")
			before, through := r.victims(), r.runner()
			result := r.runSaved(through, r.command("set -e; "+script).Args...)
			_, err := through.Undo(r.Context(), runner.Review{Run: result.ID})
			fixture.Must(r, err)
			r.expect(slices.Equal(r.victims(), before), result, "every file back")
		})
	}
}

func TestARunIsSavedWholeIfItsThreadsAreKilledAsTheyMakeFiles(t *testing.T) {
	r := newRig(t)
	result := r.runSaved(r.runner(), r.command(`py 'import _thread
def make(name):
    for n in range(10**6): os.close(os.open(name + str(n), 0o1101))
os.mkdir("made")
for round in range(300):
    if os.fork() == 0:
        for thread in "abc": _thread.start_new_thread(make, ("made/%d%s" % (round, thread),))
        time.sleep(3e-4 + round * 1e-6); os._exit(0)
    os.wait()'`).Args...)
	r.expect(result.Undo.Saved, result, "a run that is saved whole")
}

func TestATruncationThatWaitsForALeaseHoldsUpNoOtherCall(t *testing.T) {
	onEachTier(t, "the holder writes first", func(r *rig) {
		// Were the broker waiting, the kernel would take the lease away in the end, and the file would be cut.
		result := r.runSaved(r.runner(), r.command(`echo whole >leased; py 'import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
held = os.open("leased", os.O_RDONLY); fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_RDLCK)
if os.fork() == 0: os.truncate("leased", 1); os._exit(0)
signal.sigwait([signal.SIGIO]); open("flushed", "w").close(); print(os.fstat(held).st_size)
fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK); os.wait(); print(os.fstat(held).st_size)'`).Args...)
		r.expect(result.Stdout == "6\n1\n" && result.Undo.Saved, result, "the file whole until the lease is given up")
	})
}
