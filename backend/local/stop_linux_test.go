package local

import (
	"context"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAStopGivesAStubbornCommandItsResult(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	go func() {
		r.awaitFile("ready")
		_ = r.backend.StopSandbox(t.Context(), "dev")
	}()
	result := r.run(`trap "" TERM; echo said; touch ready; sleep 600`)
	r.expect(result.Signal == "SIGKILL" && result.Stdout == "said\n", result, "a killed command's result")
}

func TestAStopSweepsForACallerThatIsSuspended(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	r.Sh(`git init -q $OUT/repo; git -C $OUT/repo config core.pager planted`)
	prepared, err := r.backend.Prepare(t.Context(), r.command(`cp -r $OUT/repo nested; touch ready; sleep 600`), r.policy)
	fixture.Must(t, err)
	defer prepared.Close()
	inside := prepared.(*run).inside
	fixture.Must(t, inside.start(nil)) // and it asks for no report
	r.awaitFile("ready")
	fixture.Must(t, r.backend.StopSandbox(t.Context(), "dev"))
	r.Sh(`! git -C nested config core.pager`)
	if result, _, err := inside.report(t.Context()); err != nil || len(result.SetAside) == 0 {
		t.Errorf("got %+v and %v", result, err)
	}
}

func TestAStopSucceedsIfTheKeeperWasEndingAlready(t *testing.T) {
	r := newRig(t)
	folder, err := statedir.NewLasting(r.State, "dev")
	fixture.Must(t, err)
	listener, err := ipc.Listen(statedir.LastingDir(r.State, "dev"))
	fixture.Must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Close(), folder.Close()
		}
	}()
	fixture.Must(t, r.backend.StopSandbox(t.Context(), "dev"))
}

func TestNobodyIsAskedOnceTheCommandHasEnded(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	fixture.Must(t, err)
	var ends [2]*line
	for i, fd := range pair {
		ends[i], err = ipc.Over[note](os.NewFile(uintptr(fd), "line"))
		fixture.Must(t, err)
		defer ends[i].Close()
	}
	r := &remote{line: ends[0], ended: make(chan struct{}), replies: make(chan note, 1)}
	go r.listen(func(context.Context, cordon.Question) cordon.Grant { return cordon.Grant{Write: []string{"/asked"}} })
	fixture.Must(t, ends[1].Send(note{Op: opEnded}))
	fixture.Must(t, ends[1].Send(note{Op: opAsk}))
	if n, _, err := ends[1].Receive(); err != nil || n.Op != opAnswer || !n.Grant.Empty() {
		t.Errorf("got %+v and %v", n, err)
	}
}
