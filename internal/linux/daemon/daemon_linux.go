package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/host/sharedtemp"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// These tell a process that it is a daemon.
const (
	processName = "cordon-sandbox"
	processMark = "CORDON_DAEMON=1"
)

const leastProcs = 4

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
	ports    ports
	// temp is nil unless /tmp is private and shared with the host's.
	temp *sharedtemp.Temp
	// screen takes its place without namespaces.
	screen *sharedtemp.Screen
	woken  chan struct{}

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
	// backgrounds counts the background runs, and notes are for the next result.
	backgrounds int
	notes       []string
}

// serve is the daemon's main. Its standard input leads to the process that started it.
func serve() error {
	ipc.CloseInherited()
	selfexec.RelaxTimers()
	// A goroutine in a blocking syscall keeps its turn for a while, and there are several of those.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), leastProcs))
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
	d.woken = make(chan struct{}, 1)
	d.ports.shared, d.ports.use = &d.shared, d.use
	d.shared.Published, d.shared.Binding = d.ports.leadsInside, d.wake
	d.alive, d.stop = signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	if err := d.open(first.Landlock); err != nil {
		d.close()
		return errors.Join(err, starter.Send(message{}.withError(err)))
	}
	defer tidy(d.state) //nolint:errcheck // the next command tries again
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
	if d.sandbox.Owner != 0 {
		go d.stopWithOwner()
	}
	go d.watch()
	go d.accept()
	<-d.alive.Done()
	return nil
}

func (d *daemon) open(noNamespaces bool) (err error) {
	id := cmp.Or(d.sandbox.ID, d.sandbox.Name)
	dir, err := statedir.NewLasting(d.state, id)
	if errors.Is(err, statedir.ErrTaken) {
		return refuseTaken(d.sandbox.Name)
	}
	if err != nil {
		return err
	}
	d.shared.Dir, d.shared.WorkspaceTemp = dir, d.sandbox.WorkspaceTemp && !d.sandbox.ShareTemp
	resumed := !d.sandbox.Started.IsZero()
	if !resumed {
		d.sandbox.Started = time.Now().UTC()
	}
	if d.sandbox.Resumable {
		d.takeOver(statedir.ResumableDir(d.state, id))
	}
	d.idle = time.AfterFunc(d.sandbox.Idle, d.stopIfIdle)
	time.AfterFunc(time.Until(d.sandbox.Started.Add(d.sandbox.Lifetime)), d.stop)
	if !noNamespaces {
		if err := d.openNamespaces(); err != nil {
			return err
		}
	}
	if d.sandbox.ShareTemp {
		d.shareTemp(resumed)
	}
	if err := d.openPorts(resumed); err != nil {
		return err
	}
	d.listener, err = ipc.Listen(statedir.LastingDir(d.state, id))
	return err
}

// takeOver goes on with what an earlier daemon has left in a resumable sandbox's directory.
func (d *daemon) takeOver(kept string) {
	d.shared.Dir.KeepIn(kept)
	if os.Remove(kept+busyFile) == nil {
		d.notes = append(d.notes, "the sandbox had been idle or was killed, so its background processes are gone; "+
			"start any server again")
	}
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

func (d *daemon) openPorts(resumed bool) error {
	for _, wanted := range d.sandbox.Publish {
		_, err := d.ports.publish(wanted)
		if err != nil && !resumed {
			return err
		}
		if err != nil {
			const format = "port %d is no longer published, as the host's port %d is in use"
			d.notes = append(d.notes, fmt.Sprintf(format, wanted.Inside, wanted.Host))
		}
	}
	if d.sandbox.ForwardPorts {
		return d.ports.startForwarding()
	}
	return nil
}

func (d *daemon) stopIfIdle() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users == 0 {
		d.stop()
	}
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
	d.ports.close()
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
