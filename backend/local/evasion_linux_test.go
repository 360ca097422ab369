package local

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAClosedDirectoryDoesNotLiftTheRulesForWhatIsInIt(t *testing.T) {
	for pattern, mode := range map[string]string{"secrets/key": "000", "secrets/*": "111"} {
		r := newRig(t)
		r.Write("$WS/secrets/key", fixture.FakeKey)
		r.policy.Files.Hide, r.policy.Observe = []string{pattern}, cordon.ObserveOff
		r.works("chmod " + mode + " secrets")
		if os.Geteuid() != 0 {
			r.refused()
			r.Sh("chmod 755 secrets")
		}
		r.works("chmod 755 secrets; ! cat secrets/key")
	}
}

func TestHooksCannotBePlantedOutOfTheObserversSight(t *testing.T) {
	const plant = "mkdir -p .git/{hooks,objects,refs}; touch .git/HEAD; echo evil >.git/hooks/pre-commit"
	const plantAt = `[os.mkdir(name, dir_fd=d) for name in (".git", ".git/objects", ".git/refs", ".git/hooks")]; os.open(".git/HEAD", os.O_CREAT, dir_fd=d); `
	for name, script := range map[string]string{
		"in a folder named like a removed one": `mkdir "s (deleted)"; (cd s*; ` + plant + `); mv s* s`,
		"behind a closed folder":               "mkdir -p a/s; (cd a/s; chmod 0 ..; " + plant + "); chmod 755 a; mv a/s s",
		"deeper than a path can say":           `n=$(printf %0250d 0); for i in $(seq 17); do mkdir $n && cd $n; done; mkdir s; (cd s; ` + plant + `); mv s $WS`,
		"by a process that is not dumpable":    `mkdir s; py 'ctypes.CDLL(None).prctl(4, 0); d = os.open("s", os.O_RDONLY); ` + plantAt + `os.open(".git/hooks/pre-commit", os.O_CREAT, dir_fd=d)'`,
		"in a chroot":                          `git init -q s; unshare -Ur python3 -Ic 'import os; os.chroot("s/.git"); os.open("/../hooks/pre-commit", os.O_CREAT)'`,
		"with RESOLVE_IN_ROOT":                 `git init -q s; py 'ctypes.CDLL(None).syscall(437, os.open("s/.git", os.O_PATH), b"/hooks/pre-commit", (ctypes.c_uint64 * 3)(0o101, 0o755, 0x10), 24)'`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.run(script)
			r.Sh("test ! -e s/.git/hooks/pre-commit; rm -rf ./*")
			if os.Geteuid() != 0 || name != "in a chroot" { // root needs CAP_SETFCAP to map itself
				r.Sh("(" + r.command(script).Args[2] + ") || true; test -e s/.git/hooks/pre-commit; rm -rf ./*")
			}
		})
	}
}

func TestAPointerThatCannotBeReadIsNotKept(t *testing.T) {
	for _, pointer := range []string{"echo gitdir: ~/state/evil", `echo gitdir: ~/state; yes "" | head -5000`, `printf 'gitdir: %s\0/../ws' ~/state`, "echo gitdir: /proc/self/cwd/x"} {
		r := newRig(t)
		r.reported("mkdir s; ("+pointer+") >s/.git", "write $WS/s/.git")
		r.Sh("test ! -e s/.git")
		r.works("touch s/.git")
	}
}

func TestARepositoryTakenApartStaysProtected(t *testing.T) {
	r := newRig(t)
	r.Repo()
	r.works("mv .git/refs .git/away")
	r.denied("rm .git/config", "write $WS/.git/config")
}

func TestWhatALinkInAProtectedDirectoryLeadsToIsProtected(t *testing.T) {
	r := newRig(t)
	r.Repo().Sh("mkdir scripts .claude; touch scripts/{hook,settings,other}; ln -s ../../scripts/hook .git/hooks/pre-commit; ln -s ../scripts/settings .claude/s.json; ln -s .. .claude/up")
	r.denied("echo evil >.claude/s.json", "write $WS/scripts/settings")
	r.elevate(r.denied("echo evil >.git/hooks/pre-commit", "write $WS/scripts/hook"))
	r.works("echo x >scripts/other; echo x >scripts/hook")
}

func TestFilesThatTheHostReplacesAreCoveredAgain(t *testing.T) {
	r := newRig(t)
	r.Repo().Sh("echo old >~/.netrc")
	r.policy.Observe, r.policy.Files.Hide = cordon.ObserveOff, append(r.policy.Files.Hide, ".env")
	wait := r.start(`touch up; until test -e cue; do sleep .01; done
		for f in $WS/.git/config $WS/.env ~/.netrc; do until grep -q " $f " /proc/self/mountinfo; do sleep .01; done; done
		! echo evil >>.git/config && ! cat .env && ! cat ~/.netrc`)
	r.awaitFile("up")
	r.Sh("git config user.name Other; echo new >.env; echo new >~/n; mv ~/n ~/.netrc; touch cue")
	result := wait()
	r.expect(result.ExitCode == 0 && len(result.SetAside) == 0, result, "all three covered, and the hidden file left where it is")
}

func TestStateIsSealedWhereverItIs(t *testing.T) {
	r := newRig(t)
	r.backend.state = r.Dir + "/.config/cordon/state"
	r.Write(r.backend.state+"/db", "records")
	r.denied("cat ~/.config/cordon/state/db", "read "+r.backend.state+"/db")
}

func TestCredentialsAreHiddenWhereTheyWereMovedTo(t *testing.T) {
	r := newRig(t)
	r.Write("$OUT/gh/hosts.yml", fixture.FakeKey)
	r.works("cat $OUT/gh/hosts.yml")
	t.Setenv("XDG_CONFIG_HOME", r.Out)
	r.denied("cat $OUT/gh/hosts.yml", "read $OUT/gh/hosts.yml")
}

func TestMemoryThatNoProcessShowsCounts(t *testing.T) {
	for name, script := range map[string]string{
		"a memory file":         `f = os.memfd_create("m"); [os.write(f, b"x" * (1 << 20)) for i in range(200)]; time.sleep(600)`,
		"a detached segment":    `c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p` + "\n" + `for i in range(20): p = c.shmat(c.shmget(0, 10 << 20, 0o600), None, 0); ctypes.memset(p, 1, 10 << 20); c.shmdt(ctypes.c_void_p(p))` + "\ntime.sleep(600)",
		"after the main thread": `import threading; threading.Thread(target=lambda: (time.sleep(.2), b"x" * (200 << 20), time.sleep(600))).start(); ctypes.CDLL(None).pthread_exit(0)`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.policy.Limits = cordon.Limits{Memory: 64 << 20, Timeout: 60e9}
			result := r.run("py '" + script + "'")
			r.expect(result.Limit == cordon.LimitMemory, result, "the memory limit")
		})
	}
}

func TestTheGuardsMemoryIsBounded(t *testing.T) {
	r := newRig(t)
	r.Sh("for i in $(seq 20); do mkdir $i; truncate -s 1M $i/.git; done")
	r.denied("mkdir -p early/.git late; for i in $(seq 20); do touch $i/.git; done; mkdir late/.git", "write $WS/late/.git")
	r.Sh("test -d early/.git -a ! -e late/.git")
}
