package local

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
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// These tell a process that it is a keeper.
const (
	keeperName = "cordon-sandbox"
	keeperMark = "CORDON_KEEPER=1"
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != keeperName || !slices.Contains(os.Environ(), keeperMark) {
		return
	}
	if err := keep(); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// A keeper is the process of a lasting sandbox. It holds the cells of all its
// runs, as their processes must be watched over after their callers have gone.
type keeper struct {
	shared
	state    string
	sandbox  cordon.Sandbox
	listener *net.UnixListener
	ports    []*egress.PublishedPort

	// life ends when the sandbox is to stop, and gone is closed once nothing of it is left.
	life context.Context
	stop context.CancelFunc
	gone chan struct{}
	// staying counts the stays that are not over, and answering the callers who wait for the stop.
	staying, answering tally
	// building is held while this process has a caller's environment.
	building sync.Mutex

	mu    sync.Mutex
	stays []*stay
	users int
	idle  *time.Timer
}

func keep() error {
	ipc.CloseInherited()
	starter, err := ipc.Over[note](os.Stdin)
	if err != nil {
		return err
	}
	first, _, err := starter.Receive()
	if err != nil {
		return err
	}
	k := &keeper{state: first.State, sandbox: first.Sandbox, gone: make(chan struct{})}
	k.life, k.stop = signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	if err := k.open(); err != nil {
		k.close()
		return errors.Join(err, starter.Send(note{}.failing(err)))
	}
	defer k.close()
	if err := starter.Send(note{Sandbox: k.describe()}); err != nil {
		return err
	}
	go func() {
		if _, _, _ = starter.Receive(); k.sandbox.Tied {
			k.stop()
		}
	}()
	go k.accept()
	<-k.life.Done()
	return nil
}

func (k *keeper) open() (err error) {
	name := k.sandbox.Name
	folder, err := statedir.NewLasting(k.state, name)
	if errors.Is(err, statedir.ErrTaken) {
		return refuse(cordon.GateArguments, "run in it with --in, or end it with: cordon sandbox stop "+name, "a sandbox named %s is running already", name)
	} else if err != nil {
		return err
	}
	k.folder = folder
	if k.commons, err = initproc.OpenCommons(); err != nil {
		return cannotEnforce(err)
	}
	if k.network, err = egress.Open(k.commons.Sockets, nil); err != nil {
		return err
	}
	for i, wanted := range k.sandbox.Publish {
		port := &egress.PublishedPort{Inside: wanted.Inside, Socket: k.commons.Socket, Use: k.use}
		if k.sandbox.Publish[i].Host, err = port.Listen(wanted.Host); err != nil {
			return refuse(cordon.GateArguments, "choose another as HOSTPORT:PORT, where 0 is any free one", "port %d of the host cannot be used: %v", wanted.Host, errors.Unwrap(err))
		}
		k.ports, k.published = append(k.ports, port), append(k.published, k.sandbox.Publish[i].Host)
	}
	if k.listener, err = ipc.Listen(statedir.LastingDir(k.state, name)); err != nil {
		return err
	}
	k.sandbox.Started, k.idle = time.Now().UTC(), time.AfterFunc(k.sandbox.Idle, k.stop)
	time.AfterFunc(k.sandbox.Lifetime, k.stop)
	for _, port := range k.ports {
		go port.Serve()
	}
	go func() {
		k.commons.Await()
		k.stop()
	}()
	return nil
}

// use keeps the sandbox from being idle.
func (k *keeper) use() (done func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.users++
	k.idle.Stop()
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.users--; k.users == 0 {
			k.idle.Reset(k.sandbox.Idle)
		}
	}
}

// close gives each run its grace to end, and then its supervisor a moment to report.
func (k *keeper) close() {
	k.stop()
	for _, port := range k.ports {
		_ = port.Close()
	}
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
		k.mu.Lock()
		for _, s := range k.stays {
			s.evict(signal)
		}
		k.mu.Unlock()
		k.staying.await(2 * time.Second)
	}
	if k.commons != nil {
		k.commons.Kill()
		k.commons.Await()
	}
	k.staying.await(5 * time.Second)
	if k.folder != nil {
		_ = k.folder.Close() // the next sweep removes what is left
	}
	close(k.gone)
	k.answering.await(time.Second)
}
