package daemon

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// These tell a process that it is a daemon.
const (
	processName = "cordon-sandbox"
	processMark = "CORDON_DAEMON=1"
)

// init takes over a process that [Start] has started, and returns in any other.
func init() {
	if len(os.Args) != 2 || os.Args[0] != processName || !slices.Contains(os.Environ(), processMark) {
		return
	}
	if err := serve(); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

type daemon struct {
	shared   boundary.Lasting
	state    string
	sandbox  cordon.Sandbox
	listener *net.UnixListener
	ports    []*egress.PublishedPort

	// alive ends when the sandbox is to stop, and gone is closed once nothing of it is left.
	alive context.Context
	stop  context.CancelFunc
	gone  chan struct{}
	// running counts the runs that are not over, and stoppers the callers who wait for the stop.
	running, stoppers counter
	// building is held while a boundary is built, as that asks the holder and sets up what runs share.
	building sync.Mutex

	mu    sync.Mutex
	runs  []*run
	users int
	idle  *time.Timer
}

// serve is the daemon's main. Its standard input leads to the process that started it.
func serve() error {
	ipc.CloseInherited()
	starter, err := ipc.Over[message](os.Stdin)
	if err != nil {
		return err
	}
	first, _, err := starter.Receive()
	if err != nil {
		return err
	}
	inspect.Linked = first.HasProxy
	d := &daemon{state: first.State, sandbox: first.Sandbox, gone: make(chan struct{})}
	d.alive, d.stop = signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	if err := d.open(first.Landlock); err != nil {
		d.close()
		return errors.Join(err, starter.Send(message{}.withError(err)))
	}
	defer d.close()
	if err := starter.Send(message{Sandbox: d.describe()}); err != nil {
		return err
	}
	go func() {
		_, _, _ = starter.Receive() // which returns when the starter has gone
		if d.sandbox.Tied {
			d.stop()
		}
	}()
	go d.accept()
	<-d.alive.Done()
	return nil
}

func (d *daemon) open(noNamespaces bool) (err error) {
	name := d.sandbox.Name
	dir, err := statedir.NewLasting(d.state, name)
	if errors.Is(err, statedir.ErrTaken) {
		return cordon.GateArguments.Refuse("run in it with --in, or end it with: cordon sandbox stop "+name,
			"a sandbox named %s is running already", name)
	}
	if err != nil {
		return err
	}
	d.shared.Dir = dir
	if !noNamespaces {
		if err := d.openNamespaces(); err != nil {
			return err
		}
	}
	if err := d.publishPorts(); err != nil {
		return err
	}
	d.listener, err = ipc.Listen(statedir.LastingDir(d.state, name))
	if err != nil {
		return err
	}
	d.sandbox.Started = time.Now().UTC()
	d.idle = time.AfterFunc(d.sandbox.Idle, d.stop)
	time.AfterFunc(d.sandbox.Lifetime, d.stop)
	for _, port := range d.ports {
		go port.Serve()
	}
	return nil
}

func (d *daemon) openNamespaces() (err error) {
	d.shared.Namespaces, err = initproc.OpenShared()
	if err != nil {
		return boundary.CannotEnforce(err)
	}
	go func() {
		d.shared.Namespaces.Await()
		d.stop()
	}()
	d.shared.Network, err = egress.Open(d.shared.Namespaces.Sockets, nil)
	return err
}

func (d *daemon) publishPorts() error {
	for i, wanted := range d.sandbox.Publish {
		if d.shared.Namespaces == nil && wanted.Host == wanted.Inside {
			continue // the server itself listens there
		}
		port := &egress.PublishedPort{Inside: wanted.Inside, Socket: d.socketFor(wanted.Inside), Use: d.use}
		number, err := port.Listen(wanted.Host)
		if err != nil {
			return cordon.GateArguments.Refuse("choose another as HOSTPORT:PORT, where 0 is any free one",
				"port %d of the host cannot be used: %v", wanted.Host, errors.Unwrap(err))
		}
		d.sandbox.Publish[i].Host = number
		d.ports = append(d.ports, port)
		d.shared.Published = append(d.shared.Published, number)
	}
	return nil
}

// use keeps the sandbox from being idle.
func (d *daemon) use() (done func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users++
	d.idle.Stop()
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.users--
		if d.users == 0 {
			d.idle.Reset(d.sandbox.Idle)
		}
	}
}

// close gives each run its grace to end, and then its supervisor a moment to report.
func (d *daemon) close() {
	d.stop()
	for _, port := range d.ports {
		_ = port.Close()
	}
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
		d.mu.Lock()
		for _, r := range d.runs {
			r.terminate(signal)
		}
		d.mu.Unlock()
		d.running.awaitZero(2 * time.Second)
	}
	if d.shared.Namespaces != nil {
		d.shared.Namespaces.Kill()
		d.shared.Namespaces.Await()
	}
	d.running.awaitZero(5 * time.Second)
	if d.shared.Dir != nil {
		_ = d.shared.Dir.Close() // the next sweep removes what is left
	}
	close(d.gone)
	d.stoppers.awaitZero(time.Second)
}
