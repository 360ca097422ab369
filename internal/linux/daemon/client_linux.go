package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	maxPorts = 64
	// replyTimeout is how long a daemon may take to answer.
	replyTimeout = 30 * time.Second
)

// isPlainName reports whether a name is safe as a directory's, and as an argument.
func isPlainName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
	if name == "" || len(name) > 64 {
		return false
	}
	return strings.Trim(name, allowed) == "" && name[0] != '.' && name[0] != '-'
}

// Validate refuses a sandbox that no host could start.
func Validate(s cordon.Sandbox) error {
	switch {
	case !isPlainName(s.Name):
		return cordon.GateArguments.Refuse(
			"use up to 64 letters, digits, dots, hyphens and underscores, and no dot or hyphen first",
			"%.80q cannot name a sandbox", s.Name)
	case s.Workspace == "":
		return cordon.GatePolicy.Refuse("set Sandbox.Workspace", "the sandbox names no workspace")
	case s.Idle < 0 || s.Lifetime < 0:
		return cordon.GateArguments.Refuse("use zero for the default", "a lifetime is negative")
	case s.Owner < 0 || s.Owner > 0 && !s.Resumable:
		return cordon.GateArguments.Refuse("set Sandbox.Resumable, and name a process", "the sandbox cannot have that owner")
	}
	return checkPorts(s.Publish)
}

func checkPorts(ports []cordon.Port) error {
	if len(ports) > maxPorts {
		return cordon.GateArguments.Refuse("publish fewer", "a sandbox can publish %d ports", maxPorts)
	}
	for _, port := range ports {
		if port.Inside == 0 || port.Inside == netns.RelayPort {
			return cordon.GateArguments.Refuse("name the port that a server inside listens on",
				"port %d cannot be published", port.Inside)
		}
	}
	return nil
}

// Start starts the daemon of a sandbox that [Validate] has passed, and returns the sandbox as it runs.
func Start(ctx context.Context, state string, s cordon.Sandbox, noNamespaces bool) (cordon.Sandbox, error) {
	s.Workspace = access.Workspace(cordon.Policy{Workspace: s.Workspace})
	s.Idle = cmp.Or(s.Idle, 30*time.Minute)
	s.Lifetime = cmp.Or(s.Lifetime, 8*time.Hour)
	s.ID, s.Started = "", time.Time{}
	if s.Resumable {
		return startResumable(ctx, state, s, noNamespaces)
	}
	return startDaemon(state, s, noNamespaces)
}

func startDaemon(state string, s cordon.Sandbox, noNamespaces bool) (cordon.Sandbox, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return cordon.Sandbox{}, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "daemon")
	c, err := ipc.Over[message](os.NewFile(uintptr(pair[0]), "daemon"))
	if err != nil {
		return cordon.Sandbox{}, errors.Join(err, theirs.Close())
	}
	process := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{processName, s.Name},
		Env:         []string{processMark},
		Dir:         "/",
		Stdin:       theirs,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	selfexec.RestoreTimers() // the daemon's commands get what it starts with
	if err := errors.Join(process.Start(), theirs.Close()); err != nil {
		return cordon.Sandbox{}, errors.Join(err, c.Close())
	}
	reply, _, err := exchange(c, message{State: state, Sandbox: s, HasProxy: inspect.Linked, Landlock: noNamespaces})
	if err != nil {
		_ = c.Close() // it gives up by itself
	}
	go func() {
		_ = process.Wait()
		_ = c.Close() // no sooner, as a tied sandbox ends with it
	}()
	return reply.Sandbox, err
}

// List returns the sandboxes that are running.
func List(ctx context.Context, state string) ([]cordon.Sandbox, error) {
	all := []cordon.Sandbox{}
	_ = tidy(state) // the list is right either way
	for _, name := range statedir.Lastings(state) {
		// One that does not answer is starting or stopping.
		if reply, err := call(ctx, state, name, message{Op: opDescribe}); err == nil {
			all = append(all, reply.Sandbox)
		}
	}
	return all, ctx.Err()
}

// Stop ends a sandbox and all its processes.
func Stop(ctx context.Context, state, name string) error {
	id := idOf(state, name)
	if isID(id) {
		return stopResumable(ctx, state, id)
	}
	return stopDaemon(ctx, state, id)
}

func stopDaemon(ctx context.Context, state, name string) error {
	c, err := dial(ctx, state, name)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = exchangeUntil(ctx, c, message{Op: opStop})
	if err == nil || ctx.Err() != nil {
		return err
	}
	// One that is stuck is ended from outside. Its processes go with it.
	if pid := int(c.Peer().Pid); pid > 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	// Or it hung up because it was ending already.
	if poll(5*time.Second, func() bool { return !isRunning(state, name) }) {
		return nil
	}
	return err
}

// Expect tells a resumable sandbox that a run is about to come, so that it can start on that. It may be wrong.
func Expect(state, workspace, name string) {
	ipc.Knock(statedir.LastingDir(state, statedir.ResumableID(workspace, name)))
}

// Warm does ahead what makes a process's first message slow: package json has to learn all its types.
func Warm() { _, _ = json.Marshal(message{}) }

// Background returns the state of a background run.
func Background(ctx context.Context, state, name, run string) (cordon.Background, error) {
	reply, err := call(ctx, state, idOf(state, name), message{Op: opBackground, Run: run})
	return reply.Background, err
}

// StopBackground ends a background run, and returns its last state.
func StopBackground(ctx context.Context, state, name, run string) (cordon.Background, error) {
	reply, err := call(ctx, state, idOf(state, name), message{Op: opStopBackground, Run: run})
	return reply.Background, err
}

func call(ctx context.Context, state, name string, m message) (message, error) {
	c, err := dial(ctx, state, name)
	if err != nil {
		return message{}, err
	}
	defer c.Close()
	return exchangeUntil(ctx, c, m)
}

func dial(ctx context.Context, state, name string) (*conn, error) {
	if isPlainName(name) || isID(name) {
		c, err := ipc.Dial[message](ctx, statedir.LastingDir(state, name))
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ECONNREFUSED) {
			return c, err
		}
	}
	return nil, refuseAbsent(state, name)
}

func refuseTaken(name string) error {
	return cordon.GateArguments.Refuse("run in it with --in, or end it with: cordon sandbox stop "+name,
		"a sandbox named %s is running already", name)
}

func refuseAbsent(state, name string) error {
	hint := "`cordon sandbox start NAME` starts one, which lasts until it is stopped or its lifetime is up"
	if names := statedir.Lastings(state); len(names) > 0 {
		hint = "the running ones are " + textfmt.Some(names, 20) + "; " + hint
	}
	return cordon.GateArguments.Refuse(hint, "no sandbox named %.80q is running", name)
}

// exchangeUntil is exchange that closes the connection if ctx ends.
func exchangeUntil(ctx context.Context, c *conn, m message) (message, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	reply, _, err := exchange(c, m)
	return reply, cmp.Or(ctx.Err(), err)
}

// exchange sends the message that opens a connection, and returns the answer.
func exchange(c *conn, m message, files ...int) (reply message, received []int, err error) {
	m.Protocol = protocol
	_ = c.SetDeadline(time.Now().Add(replyTimeout))
	err = c.Send(m, files...)
	if err == nil {
		reply, received, err = c.Receive()
	}
	_ = c.SetDeadline(time.Time{})
	if err != nil {
		return message{Unavailable: true}, nil, fmt.Errorf("the sandbox did not answer, and may have been stopped: %w", err)
	}
	return reply, received, reply.err()
}
