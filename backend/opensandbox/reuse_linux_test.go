package opensandbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const skillPath = "/dev/shm/cordon/skill/demo"

func (r *rig) withSkill() {
	r.Write("$HOME/copy/run.sh", "echo granted\n")
	r.policy.Files.Copies = []cordon.Copy{{Path: skillPath, Source: r.Dir + "/copy"}}
}

func TestRunsTakeTurns(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.Write("$WS/n", "0")
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if result, err := r.try(t.Context(), shell("mkdir /tmp/busy; echo $(($(cat n) + 1)) >n; rmdir /tmp/busy")); err != nil || result.ExitCode != 0 {
				t.Errorf("got %s and %v", fixture.JSON(result), err)
			}
		})
	}
	all.Wait()
	r.Sh("grep -qx 4 n")
	r.sandboxes(1, 1)
}

func TestWaitingForATurnCanBeCancelled(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	ahead, err := r.backend.Prepare(t.Context(), shell("true"), r.policy)
	fixture.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := r.try(ctx, shell("true")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	// Closing the backend leaves a sandbox in use to its run.
	fixture.Must(t, r.backend.Close())
	_, err = ahead.Run(t.Context())
	fixture.Must(t, err)
	r.sandboxes(1, 0)
}

func TestStagingIsSkippedWhenNothingHasChanged(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.withSkill()
	const look = `stat -c '%i %z' a.txt "$0/run.sh"`
	first := r.works(look+"; echo x >made", skillPath)
	uploads := r.count("/files/upload")
	second := r.works(look, skillPath)
	if n := r.count("/files/upload") - uploads; n != 2 || second.Stdout != first.Stdout {
		t.Errorf("want only the input and the command sent, got %d uploads, %q and %q", n, first.Stdout, second.Stdout)
	}
	if slices.Contains(first.Enforcement.Missing, "fresh-sandbox") || !slices.Contains(second.Enforcement.Missing, "fresh-sandbox") {
		t.Errorf("got %v and %v", first.Enforcement, second.Enforcement)
	}
	r.Write("$WS/other", "")
	if third := r.works("test -e other; "+look, skillPath); third.Stdout != first.Stdout {
		t.Error("files that had not changed were sent again")
	}
}

func TestStaleFilesAndFoldersGo(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.withSkill()
	r.Sh("cd ~/copy; mkdir -p stale/empty folder/sub; touch stale/f folder/sub/f file; ln -s folder link")
	// What does not come back is stale too: a protected name, a pipe, and a file beside the skill.
	r.works(`echo {} >.mcp.json; mkfifo pipe; touch "$0/../beside"; chmod 0 "$0/stale"`, skillPath)
	r.Sh("cd ~/copy; rm -r stale folder file link; echo x >folder; mkdir file link; touch link/f; chmod +x run.sh")
	result := r.works(`ls -A; cd "$0"; ls -A ..; test -x run.sh; find . -mindepth 1 -printf '%P:%y\n' | sort`, skillPath)
	if want := "a.txt\ndemo\nfile:d\nfolder:f\nlink/f:f\nlink:d\nrun.sh:f\n"; result.Stdout != want {
		t.Errorf("got %q", result.Stdout)
	}
	r.sandboxes(1, 1)
}

func TestChangedSkillCodeDoesNotRunNext(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.withSkill()
	const spoil, runIt = `echo 'echo changed' >"$0/run.sh"`, `sh "$0/run.sh"`
	r.works(spoil, skillPath)
	r.withSkill() // as the runner puts the code back
	if result := r.works(runIt, skillPath); result.Stdout != "granted\n" {
		t.Errorf("got %q", result.Stdout)
	}

	// Nor in a run that is waiting for its turn by then.
	ahead, err := r.backend.Prepare(t.Context(), shell(spoil, skillPath), r.policy)
	fixture.Must(t, err)
	behind, err := r.backend.plan(shell(runIt, skillPath), r.policy)
	fixture.Must(t, err)
	defer behind.Close()
	waiting := &watched{Context: t.Context(), waits: make(chan struct{})}
	prepared := make(chan error)
	go func() { prepared <- behind.prepare(waiting) }()
	<-waiting.waits
	_, err = ahead.Run(t.Context())
	fixture.Must(t, errors.Join(err, <-prepared))
	r.Sh("grep -q changed ~/copy/run.sh")
	if result, err := behind.Run(t.Context()); err != nil || result.Stdout != "granted\n" {
		t.Errorf("got %s and %v", fixture.JSON(result), err)
	}
}

// A watched context tells when it is first waited on.
type watched struct {
	context.Context
	once  sync.Once
	waits chan struct{}
}

func (w *watched) Done() <-chan struct{} {
	w.once.Do(func() { close(w.waits) })
	return w.Context.Done()
}

func TestASandboxIsSharedOnlyByLikeRuns(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.works("touch /tmp/left")
	for i, change := range []func(){
		func() { r.policy.Workspace = r.Out },
		func() { r.policy.Network.Hosts = []string{"a.test"} },
		func() { r.policy.Network.Hosts = nil },
		func() { r.policy.Limits.Memory = 64 << 20 },
		func() { r.policy.Files.Hide = []string{"old.txt"} },
		r.withSkill,
		func() { r.policy.Files.Copies[0].Path += "-other" },
		r.KillAll,
	} {
		r.works("test -e /tmp/left")
		change()
		r.works("test ! -e /tmp/left; touch /tmp/left")
		r.sandboxes(i+2, 1)
	}
}

func TestASandboxIsReplacedNearTheEndOfItsLife(t *testing.T) {
	r := newRig(t, Options{Reuse: true, Timeout: 10 * time.Minute, Lifetime: time.Hour})
	now := time.Unix(0, 0)
	r.backend.now = func() time.Time { return now }
	r.works("true")
	now = now.Add(49 * time.Minute)
	r.works("true")
	r.sandboxes(1, 1)
	now = now.Add(time.Minute)
	r.works("grep -qx a a.txt")
	r.sandboxes(2, 1)
}
