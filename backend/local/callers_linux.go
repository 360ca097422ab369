package local

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// maxStays is how many runs can have processes in one sandbox, and how many that have ended are remembered.
const maxStays = 64

func (k *keeper) accept() {
	for {
		conn, err := k.listener.AcceptUnix()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors
			continue
		}
		go k.serve(&line{UnixConn: conn})
	}
}

func (k *keeper) serve(l *line) {
	defer l.Close()
	if l.Peer().Uid != uint32(os.Geteuid()) {
		return
	}
	n, files, err := l.Receive()
	var reply note
	switch {
	case err != nil:
		return
	case n.Op == opStop:
		defer k.answering.add()()
		k.stop()
		<-k.gone
	case k.life.Err() != nil:
		err = k.stopping()
	case n.Op == opDescribe:
		reply.Sandbox = k.describe()
	case n.Protocol != protocol:
		err = refuse(cordon.GatePolicy, "stop it, and start it again", "the sandbox %s was started by another version of Cordon", k.sandbox.Name)
	case n.Op == opBuild && n.Order != nil:
		k.host(l, n.Order, files)
		return
	default:
		reply.Background, err = k.background(n.Run, n.Op == opStopBackground)
	}
	ipc.Close(files)
	_ = l.Send(reply.failing(err)) // the caller may have gone
}

func (k *keeper) stopping() error {
	return refuse(cordon.GateArguments, "start it again", "the sandbox %s is stopping", k.sandbox.Name)
}

func (k *keeper) describe() cordon.Sandbox {
	k.mu.Lock()
	defer k.mu.Unlock()
	described := k.sandbox
	described.Runs, described.Ended = []string{}, nil
	for _, s := range k.stays {
		if !s.isOver() {
			described.Runs = append(described.Runs, s.id)
		} else if s.lingered() {
			described.Ended = append(described.Ended, s.id)
		}
	}
	return described
}

func (k *keeper) background(run string, stop bool) (cordon.Background, error) {
	k.mu.Lock()
	stays := slices.Clone(k.stays)
	k.mu.Unlock()
	i := slices.IndexFunc(stays, func(s *stay) bool { return s.id == run })
	if i < 0 {
		return cordon.Background{}, refuse(cordon.GateArguments, "`cordon sandbox list` shows the runs that have processes", "the sandbox %s has nothing of run %.80q", k.sandbox.Name, run)
	}
	if stop {
		stays[i].stop()
	}
	return stays[i].background(), nil
}

// host serves one run from its build until its caller hangs up.
func (k *keeper) host(l *line, o *order, streams []int) {
	defer k.use()()
	c := &cell{cmd: o.Command, policy: o.Policy, layers: o.Layers, abi: o.ABI, kinds: o.Streams, shared: &k.shared, umask: o.Umask}
	terminal, err := k.build(c, o.Environ, streams)
	ipc.Close(streams)
	terminals := slices.DeleteFunc([]int{terminal}, func(fd int) bool { return fd < 0 })
	_ = l.Send(note{}.failing(err), terminals...) // the next receive fails too
	ipc.Close(terminals)
	var s *stay
	if err == nil {
		s = k.admit(c, l)
	}
	if s == nil {
		_ = c.close()
		return
	}
	s.serve()
}

func (k *keeper) build(c *cell, environ []string, streams []int) (terminal int, err error) {
	passed := 0
	for _, kind := range c.kinds {
		if kind == initproc.Passed {
			passed++
		}
	}
	switch {
	case passed != len(streams):
		return -1, unix.EMFILE
	case c.policy.Workspace != k.sandbox.Workspace:
		return -1, refuse(cordon.GatePolicy, "start another sandbox for this one", "the sandbox %s is for the workspace %s, and not for %s", k.sandbox.Name, k.sandbox.Workspace, c.policy.Workspace)
	case len(k.describe().Runs) >= maxStays:
		return -1, refuse(cordon.GatePolicy, "end some with: cordon sandbox stop "+k.sandbox.Name+" RUN", "%d runs have processes in the sandbox, which is the most", maxStays)
	}
	// The home folder, the hidden places and the proxy are those of the caller's environment.
	k.building.Lock()
	defer k.building.Unlock()
	defer os.Clearenv()
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // fails for what is no variable
	}
	return c.build(k.state, streams)
}

// admit starts the command when its caller says so, or returns nil.
func (k *keeper) admit(c *cell, l *line) *stay {
	n, _, err := l.Receive()
	done := k.staying.add()
	var s *stay
	if err == nil && n.Op == opStart && k.life.Err() == nil {
		s = newStay(c, l, n.Asks) // with no lock, as it may walk the workspace
	}
	if s == nil {
		done()
		return nil
	}
	if k.enlist(s); k.life.Err() != nil {
		s.evict(unix.SIGKILL) // the stop may have missed it
	}
	go func() {
		defer done()
		s.follow()
	}()
	return s
}

// enlist starts the command in the same step, so that whoever sees its work finds it listed.
func (k *keeper) enlist(s *stay) {
	k.mu.Lock()
	defer k.mu.Unlock()
	room := maxStays
	for i, old := range slices.Backward(k.stays) {
		if !old.isOver() {
			continue
		}
		if old.lingered() {
			room--
		}
		if room < 0 || !old.lingered() {
			k.stays = slices.Delete(k.stays, i, i+1)
		}
	}
	k.stays = append(k.stays, s)
	s.cell.sandbox.Start()
}
