package local

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAStopGivesAStubbornCommandItsResult(t *testing.T) {
	r := newParallelRig(t)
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
	prepared, err := r.backend.Prepare(t.Context(), r.command(`mkdir nested; echo no pointer >nested/.git; touch ready; sleep 600`), r.policy)
	fixture.Must(t, err)
	defer prepared.Close()
	inside := prepared.(*run).inside
	fixture.Must(t, inside.Start(nil)) // and it asks for no report
	r.awaitFile("ready")
	fixture.Must(t, r.backend.StopSandbox(t.Context(), "dev"))
	r.Sh(`test ! -e nested/.git`)
	if result, _, err := inside.Report(t.Context()); err != nil || len(result.SetAside) == 0 {
		t.Errorf("got %+v and %v", result, err)
	}
}

func TestAStopSucceedsIfTheDaemonWasEndingAlready(t *testing.T) {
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
