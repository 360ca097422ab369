package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// withoutNamespaces runs a test on a thread whose processes can mount nothing, as on stock Ubuntu.
func withoutNamespaces(t *testing.T) {
	t.Helper()
	runtime.LockOSThread() // never unlocked, so the thread ends with the test
	filter := seccomp.Compile([]seccomp.Rule{{Call: unix.SYS_MOUNT, Then: seccomp.Fail(unix.EACCES)}})
	fixture.Must(t, errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), filter.Install()))
}

func TestTenantsNeverShareTemp(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"local", "worker", "worker/remote"} {
		for _, tier := range []string{"namespaces", "landlock"} {
			t.Run(name+"/"+tier, func(t *testing.T) {
				t.Parallel()
				if tier == "landlock" {
					withoutNamespaces(t)
				}
				w := newWorld(t)
				w.configure(backends[name](w))
				checkTempIsApart(w, tier)
			})
		}
	}
}

func checkTempIsApart(w *world, tier string) {
	ann := w.output("token", "create", "--tenant", "ann", "--role", "agent")
	bob := w.output("token", "create", "--tenant", "bob", "--role", "agent")
	s := w.serveAPI()
	run := func(token, script, want string) {
		w.t.Helper()
		s.expect(token, "POST", s.URL+"/v1/runs", fmt.Sprintf(`{"command": %q, "stdin": "in"}`, script), 200, want)
	}
	run(ann, "true", `"tier":"`+tier+`"`)
	run(ann, "cat >$TMPDIR/f && cp $TMPDIR/f ~/g && cat ~/g", `"stdout":"in"`)
	for _, temp := range []string{"/tmp", "/dev/shm"} {
		dir := fixture.TempIn(w.t, temp)
		w.Write(dir+"/hosts", "secret")
		run(ann, fmt.Sprintf("mkdir -p %s; echo secret >%[1]s/anns; echo done", dir), `"stdout":"done\n"`)
		run(bob, fmt.Sprintf("cat %s/anns %[1]s/hosts; echo done", dir), `"stdout":"done\n"`)
		if _, err := os.Lstat(dir + "/anns"); err == nil {
			w.t.Errorf("a tenant wrote to the host's %s", temp)
		}
	}
}

// The control: on that tier a person's own runs do have the host's /tmp.
func TestOwnRunsShareTempWithoutNamespaces(t *testing.T) {
	t.Parallel()
	withoutNamespaces(t)
	w := newWorld(t)
	dir := fixture.TempIn(t, "/tmp")
	w.cordon("run", "-c", "echo x >"+dir+"/f")
	w.Sh("test -s " + dir + "/f")
}

// A skill's copy has a name below /dev/shm, which is closed there.
func TestASkillRunsOnAWorkerWithoutNamespaces(t *testing.T) {
	t.Parallel()
	withoutNamespaces(t)
	w := newWorld(t)
	w.configure(w.startWorker())
	for name, content := range sameSkill {
		w.Write("$HOME/.agents/skills/same/"+name, content)
	}
	w.cordon("skill", "grant", "same", "--yes")
	if got := w.cordon("skill", "run", "same", "tool.sh", "--", "beside"); got != sameSkill["assets/words.txt"] {
		t.Errorf("got %q", got)
	}
}
