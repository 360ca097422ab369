package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/policy/access"
)

var _ cordon.Lasting = (*backend)(nil)

const (
	maxPorts = 64
	// patience is how long a keeper may take to answer.
	patience = 30 * time.Second
)

func plainName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
	return name != "" && len(name) <= 64 && strings.Trim(name, allowed) == "" && name[0] != '.' && name[0] != '-'
}

func checkSandbox(s cordon.Sandbox) error {
	switch {
	case !plainName(s.Name):
		return refuse(cordon.GateArguments, "use up to 64 letters, digits, dots, hyphens and underscores, and no dot or hyphen first", "%.80q cannot name a sandbox", s.Name)
	case s.Workspace == "":
		return refuse(cordon.GatePolicy, "set Sandbox.Workspace", "the sandbox names no workspace")
	case s.Idle < 0 || s.Lifetime < 0:
		return refuse(cordon.GateArguments, "use zero for the default", "a lifetime is negative")
	case len(s.Publish) > maxPorts:
		return refuse(cordon.GateArguments, "publish fewer", "a sandbox can publish %d ports", maxPorts)
	}
	for _, port := range s.Publish {
		if port.Inside == 0 || port.Inside == netns.RelayPort {
			return refuse(cordon.GateArguments, "name the port that a server inside listens on", "port %d cannot be published", port.Inside)
		}
	}
	return nil
}

func (b *backend) StartSandbox(ctx context.Context, s cordon.Sandbox) (cordon.Sandbox, error) {
	abi, err := b.landlockABI()
	if err := cmp.Or(ctx.Err(), checkSandbox(s), err); err != nil {
		return cordon.Sandbox{}, err
	}
	if b.knownBare() || b.lacksNamespaces(abi) {
		return cordon.Sandbox{}, refuse(cordon.GatePolicy, hostcheck.NamespaceHint(), "a lasting sandbox needs user namespaces, and this host allows none; single runs work")
	}
	s.Workspace = access.Workspace(cordon.Policy{Workspace: s.Workspace})
	s.Idle, s.Lifetime = cmp.Or(s.Idle, 30*time.Minute), cmp.Or(s.Lifetime, 8*time.Hour)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return cordon.Sandbox{}, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "keeper")
	keeper := &exec.Cmd{Path: "/proc/self/exe", Args: []string{keeperName, s.Name}, Env: []string{keeperMark}, Dir: "/", Stdin: theirs, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	l, err := ipc.Over[note](os.NewFile(uintptr(pair[0]), "keeper"))
	if err != nil {
		return cordon.Sandbox{}, errors.Join(err, theirs.Close())
	}
	if err := errors.Join(keeper.Start(), theirs.Close()); err != nil {
		return cordon.Sandbox{}, errors.Join(err, l.Close())
	}
	reply, _, err := exchange(l, note{State: b.state, Sandbox: s})
	if err != nil {
		_ = l.Close() // it gives up by itself
	}
	go func() {
		_ = keeper.Wait()
		_ = l.Close() // no sooner, as a tied sandbox ends with it
	}()
	return reply.Sandbox, err
}

func dialKeeper(ctx context.Context, state, name string) (*line, error) {
	if plainName(name) {
		l, err := ipc.Dial[note](ctx, statedir.LastingDir(state, name))
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ECONNREFUSED) {
			return l, err
		}
	}
	hint := "`cordon sandbox start NAME` starts one, which lasts until it is idle for too long or its lifetime is up"
	if names := statedir.Lastings(state); len(names) > 0 {
		hint = "the running ones are " + textfmt.Some(names, 20) + "; " + hint
	}
	return nil, refuse(cordon.GateArguments, hint, "no sandbox named %.80q is running", name)
}

// exchange sends the note that opens a connection, and returns the answer.
func exchange(l *line, n note, files ...int) (reply note, received []int, err error) {
	n.Protocol = protocol
	_ = l.SetDeadline(time.Now().Add(patience))
	if err = l.Send(n, files...); err == nil {
		reply, received, err = l.Receive()
	}
	if _ = l.SetDeadline(time.Time{}); err != nil {
		return reply, nil, fmt.Errorf("the sandbox did not answer, and may have been stopped: %w", err)
	}
	return reply, received, reply.err()
}

func (b *backend) call(ctx context.Context, name string, n note) (note, error) {
	l, err := dialKeeper(ctx, b.state, name)
	if err != nil {
		return note{}, err
	}
	defer l.Close()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	reply, _, err := exchange(l, n)
	if n.Op != opStop || err == nil || ctx.Err() != nil {
		return reply, cmp.Or(ctx.Err(), err)
	}
	// One that is stuck is ended from outside. Its processes go with it.
	if pid := int(l.Peer().Pid); pid > 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	// Or it hung up because it was ending already.
	if awaitAtMost(5*time.Second, func() bool { return !slices.Contains(statedir.Lastings(b.state), name) }) {
		err = nil
	}
	return reply, err
}

func (b *backend) Sandboxes(ctx context.Context) ([]cordon.Sandbox, error) {
	all := []cordon.Sandbox{}
	for _, name := range statedir.Lastings(b.state) {
		// One that does not answer is starting or stopping.
		if reply, err := b.call(ctx, name, note{Op: opDescribe}); err == nil {
			all = append(all, reply.Sandbox)
		}
	}
	return all, ctx.Err()
}

func (b *backend) StopSandbox(ctx context.Context, name string) error {
	_, err := b.call(ctx, name, note{Op: opStop})
	return err
}

func (b *backend) Background(ctx context.Context, sandbox, run string) (cordon.Background, error) {
	reply, err := b.call(ctx, sandbox, note{Op: opBackground, Run: run})
	return reply.Background, err
}

func (b *backend) StopBackground(ctx context.Context, sandbox, run string) (cordon.Background, error) {
	reply, err := b.call(ctx, sandbox, note{Op: opStopBackground, Run: run})
	return reply.Background, err
}
