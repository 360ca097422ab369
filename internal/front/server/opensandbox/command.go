package opensandbox

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/service"
)

type commandRequest struct {
	Command, Cwd string
	Argv         []string
	Background   bool
	// Timeout is in milliseconds.
	Timeout  int64
	UID, GID *int
	Envs     map[string]string
}

func (in commandRequest) check() error {
	switch {
	case (in.Command == "") == (len(in.Argv) == 0):
		return invalid("give either command or argv")
	case in.Timeout < 0:
		return invalid("the timeout is negative")
	case givenAndNot(in.UID, os.Geteuid()) || givenAndNot(in.GID, os.Getegid()):
		return unsupported("another uid or gid; every command runs as %d:%d", os.Geteuid(), os.Getegid())
	}
	return nil
}

func givenAndNot(id *int, own int) bool { return id != nil && *id != own }

// launch submits a command, and keeps it for the routes that ask about it.
func (c *call) launch(in commandRequest, stdout, stderr io.Writer, log *tail) (job, *command, error) {
	if err := in.check(); err != nil {
		return job{}, nil, err
	}
	b, policy, env := c.box, c.box.policy, map[string]string{}
	maps.Copy(env, b.env)
	maps.Copy(env, in.Envs)
	cmd := cordon.Command{Args: in.Argv, Stdout: stdout, Stderr: stderr}
	if in.Command != "" {
		cmd.Args = cordon.Shell(in.Command).Args
	}
	var err error
	cmd.Env, err = service.Environment(policy, env)
	if err != nil {
		return job{}, nil, err
	}
	if in.Cwd != "" {
		dir, err := b.path(in.Cwd)
		if err != nil {
			return job{}, nil, err
		}
		// Inside, as only there do /tmp and /workspace mean what the client means.
		cmd.Args = slices.Concat([]string{"/bin/sh", "-c", `cd "$1" && shift && exec "$@"`, "sh", dir}, cmd.Args)
	}
	if in.Timeout > 0 && in.Timeout < policy.Limits.Timeout.Milliseconds() {
		policy.Limits.Timeout = time.Duration(in.Timeout) * time.Millisecond
	}
	j, err := c.submit(cmd, policy, true)
	if err != nil {
		return job{}, nil, err
	}
	return j, b.track(j, cmp.Or(in.Command, textfmt.Words(in.Argv)), log), nil
}

func runCommand(c *call) error {
	var in commandRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	e := &events{call: c}
	defer e.close()
	if !in.Background {
		return c.runInForeground(in, e)
	}
	cmd, err := c.startInBackground(in)
	if err == nil {
		e.open(cmd.id)
		e.conclude(ending{})
	}
	return err
}

// awaitStart returns the error of a command that ends unstarted, so that it can be an answer's status.
// It gives up on one that waits for its turn or for a person, before a client would.
func (j job) awaitStart() error {
	select {
	case <-j.started:
	case <-time.After(pingEvery):
	case <-j.Done:
		_, err := j.outcome()
		return err
	}
	return nil
}

func (c *call) startInBackground(in commandRequest) (*command, error) {
	log := new(tail)
	j, cmd, err := c.launch(in, log, log, log)
	if err != nil {
		return nil, err
	}
	go func() {
		select {
		case <-j.started:
			j.Yield()
		case <-j.Done:
		}
	}()
	return cmd, j.awaitStart()
}

func (c *call) runInForeground(in commandRequest, e *events) error {
	stdout, stderr := &lines{events: e, stream: "stdout"}, &lines{events: e, stream: "stderr"}
	e.mu.Lock() // no output before the first event
	j, cmd, err := c.launch(in, stdout, stderr, nil)
	if err == nil {
		defer context.AfterFunc(c.ctx, j.Cancel)()
		err = j.awaitStart()
		if err == nil {
			e.open(cmd.id)
		}
	}
	e.mu.Unlock()
	if err != nil {
		return err
	}
	pings := time.NewTicker(pingEvery)
	defer pings.Stop()
	for {
		select {
		case <-pings.C:
			e.send(event{Type: "ping", Text: "pong"})
		case <-cmd.over:
			stdout.flush()
			stderr.flush()
			e.conclude(cmd.ending)
			return nil
		}
	}
}

// interrupt returns when the command and all that it started are gone.
func interrupt(c *call) error {
	cmd, err := c.box.command(c.query.Get("id"))
	if err != nil {
		return err
	}
	if run := c.tenant.Held(cmd.id); run != nil {
		run.Cancel()
	}
	select {
	case <-cmd.over:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	if cmd.ending.left {
		_, _ = c.tenant.Runner().StopBackground(c.ctx, cmd.id) // they may have ended long ago
	}
	return c.answer(http.StatusOK, nil)
}
