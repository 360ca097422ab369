package seatbeltrun

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

type rig struct {
	*testing.T
	*fixture.Home
	host   *Host
	policy cordon.Policy
}

// newRig puts the stand-ins in $HOME/bin, where they also keep their files.
func newRig(t *testing.T) *rig {
	t.Helper()
	home := fixture.New(t)
	home.Write("$HOME/bin/events", "")
	for _, name := range []string{"sandbox-exec", "log"} {
		dir, err := os.Getwd()
		fixture.Must(t, err)
		fixture.Must(t, os.Symlink(dir+"/testdata/"+name, home.Dir+"/bin/"+name))
	}
	host := &Host{Exec: home.Dir + "/bin/sandbox-exec", Log: home.Dir + "/bin/log", logTimeout: time.Minute}
	return &rig{T: t, Home: home, host: host, policy: home.Policy()}
}

func (r *rig) shell(script string) cordon.Command {
	return cordon.Command{Args: []string{"bash", "-c", script}, Env: r.Env()}
}

func (r *rig) try(ctx context.Context, cmd cordon.Command) (*cordon.Result, error) {
	prepared, err := r.host.Prepare(ctx, r.State, cmd, r.policy)
	if err != nil {
		return nil, err
	}
	defer func() { fixture.Must(r, prepared.Close()) }()
	return prepared.Run(ctx)
}

func (r *rig) run(cmd cordon.Command) *cordon.Result {
	r.Helper()
	result, err := r.try(r.Context(), cmd)
	fixture.Must(r, err)
	return result
}

func (r *rig) expect(ok bool, result *cordon.Result) {
	r.Helper()
	if !ok {
		r.Fatalf("got %.2000s", fixture.JSON(result))
	}
}

// awaitGone waits for the end of the process whose ID is in a file.
func (r *rig) awaitGone(file string) {
	r.Helper()
	pid := strings.TrimSpace(r.Sh("cat " + file))
	fixture.Await(r, "the end of a process", func() bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

// onOutput acts when the command prints.
type onOutput func()

func (act onOutput) Write(data []byte) (int, error) {
	act()
	return len(data), nil
}
