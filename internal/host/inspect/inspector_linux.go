package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/binaries"
	"github.com/cordon-run/cordon/internal/host/activity"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// Linked is set by package httpproxy, in a program that can be the proxy itself.
var Linked bool

const startTimeout = 30 * time.Second

// A Judge has the rules in force, and takes the denials.
type Judge interface {
	// Permit reports whether allowed holds, perhaps once a person has granted the needs.
	Permit(ctx context.Context, allowed func(*access.Rules) bool, denial cordon.Denial, needs ...access.Need) bool
}

// An Inspector serves one run.
type Inspector struct {
	// Feed, if not nil, is told of each request. It is set before the first.
	Feed *activity.Feed
	// Judge is set before the first connection.
	Judge Judge
	// Hosts are those whose connections it takes.
	Hosts hosts.List
	Trust Trust

	bindings []binding
	process  *exec.Cmd
	conn     *Conn
	// gone is closed once nothing more comes from the proxy, and no call of it is under way.
	gone chan struct{}

	mu     sync.Mutex
	links  map[uint64]*link
	lastID uint64
	record record
}

type binding struct {
	secrets.Binding
	hosts hosts.List
	// known has the values that it has had, which are scrubbed from then on.
	known []string
}

// Start starts the proxy, and returns once the trust stores are written. limited are the hosts with request rules.
func Start(limited hosts.List, bindings []secrets.Binding, trust Trust) (*Inspector, error) {
	in := &Inspector{Hosts: slices.Clone(limited), Trust: trust, links: map[uint64]*link{}, gone: make(chan struct{})}
	setup := Setup{Protocol: Protocol, Trust: trust}
	for _, b := range bindings {
		bound := binding{Binding: b, hosts: hostsOf(b)}
		if b.Value != "" {
			bound.known = []string{b.Value}
		}
		in.bindings, in.Hosts = append(in.bindings, bound), append(in.Hosts, bound.hosts...)
		setup.Bindings = append(setup.Bindings, secrets.Binding{
			StandIn: cmp.Or(b.Ending, b.StandIn),
			Query:   b.Query,
			Renewal: b.Renewal,
		})
	}
	domains, ranges := in.Hosts.Bounds()
	setup.Domains = domains
	for _, prefix := range ranges {
		setup.Ranges = append(setup.Ranges, prefix.String())
	}
	if err := in.spawn(); err != nil {
		return nil, err
	}
	if err := in.setUp(setup); err != nil {
		close(in.gone)
		in.Close()
		return nil, cordon.GatePolicy.Refuse("check that cordon and cordon-full are of the same version",
			"the proxy did not start: %v", err)
	}
	go in.listen()
	return in, nil
}

// Available reports whether there is a program to be the proxy.
func Available() bool {
	_, err := proxyProgram()
	return err == nil
}

func proxyProgram() (string, error) {
	if Linked {
		return "/proc/self/exe", nil
	}
	path, err := binaries.Full()
	if err != nil {
		const hint = "install cordon-full beside cordon; a Go program imports github.com/cordon-run/cordon/backend/local/https"
		return "", cordon.GatePolicy.Refuse(hint, "that needs Cordon's second binary, and %v", err)
	}
	return path, nil
}

func (in *Inspector) spawn() error {
	program, err := proxyProgram()
	if err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(pair[1]), "proxy")
	defer theirs.Close()
	in.conn, err = ipc.Over[Message](os.NewFile(uintptr(pair[0]), "proxy"))
	if err != nil {
		return err
	}
	// It ends when its socket does, and not with a signal that is meant for the command.
	in.process = &exec.Cmd{
		Path:        program,
		Args:        []string{ProcessName},
		Env:         []string{ProcessMark},
		Dir:         "/",
		Stdin:       theirs,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := in.process.Start(); err != nil {
		return errors.Join(fmt.Errorf("start the proxy: %w", err), in.conn.Close())
	}
	return nil
}

func (in *Inspector) setUp(setup Setup) error {
	_ = in.conn.SetDeadline(time.Now().Add(startTimeout))
	sendErr := in.conn.Send(Message{Op: OpSetup, Setup: &setup})
	reply, _, err := in.conn.Receive()
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return cmp.Or(sendErr, err, in.conn.SetDeadline(time.Time{}))
}

// listen hands each message to its link. It alone starts and ends their calls.
func (in *Inspector) listen() {
	defer close(in.gone)
	for {
		m, files, err := in.conn.Receive()
		if err != nil {
			break
		}
		ipc.Close(files)
		in.mu.Lock()
		l := in.links[m.Link]
		if m.Op == OpClosed {
			delete(in.links, m.Link)
		}
		in.mu.Unlock()
		if l != nil {
			l.take(m)
		} else if m.Op == OpJudge || m.Op == OpDial || m.Op == OpStore {
			_ = in.conn.Send(Message{Op: OpReply, Call: m.Call, Error: "the connection has ended"})
		}
	}
	in.mu.Lock()
	left := in.links
	in.links = nil
	in.mu.Unlock()
	for _, l := range left {
		l.take(Message{Op: OpClosed, Outcome: proxyLost})
		l.calls.Wait()
	}
}

// Inspects reports whether a host has a secret or a request rule.
func (in *Inspector) Inspects(to hosts.Target) bool { return in.Hosts.Allows(to) }

// Close ends the proxy. The Judge is not called after it.
func (in *Inspector) Close() {
	_ = in.conn.Close()
	_ = in.process.Process.Kill()
	go in.process.Wait() //nolint:errcheck // it was killed
	<-in.gone
}
