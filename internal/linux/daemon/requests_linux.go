package daemon

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// maxRuns is how many runs can have processes in one sandbox, and how many that have ended are remembered.
const maxRuns = 64

func (d *daemon) accept() {
	for {
		socket, err := d.listener.AcceptUnix()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors
			continue
		}
		go d.handle(&conn{UnixConn: socket})
	}
}

func isSameUser(caller *conn) bool { return caller.Peer().Uid == uint32(os.Geteuid()) }

func (d *daemon) handle(caller *conn) {
	defer caller.Close()
	if !isSameUser(caller) {
		return
	}
	m, files, err := caller.Receive()
	if errors.Is(err, io.EOF) && d.alive.Err() == nil {
		d.shared.Expect()
	}
	if err != nil {
		return
	}
	if m.Op == opBuild {
		defer d.use()() // before the check below, so that it cannot become idle in between
	}
	reply := message{Protocol: protocol}
	switch {
	case m.Op == opStop:
		defer d.stoppers.add()()
		d.stop()
		<-d.gone
	case d.alive.Err() != nil:
		reply.Unavailable = true
		err = cordon.GateArguments.Refuse("start it again", "the sandbox %s is stopping", d.sandbox.Name)
	case m.Op == opDescribe:
		d.ports.forward()
		reply.Sandbox = d.describe()
	case m.Protocol != protocol:
		reply.Unavailable = true
		err = cordon.GatePolicy.Refuse("stop it, and start it again",
			"the sandbox %s was started by another version of Cordon", d.sandbox.Name)
	case m.Op == opPublish:
		reply.Port, err = d.ports.publish(m.Port)
	case m.Op == opBuild && m.Build != nil:
		d.handleRun(caller, m.Build, files)
		return
	case m.Op == opActivity:
		d.follow(m.Run, caller)
	default:
		reply.Background, err = d.background(m.Run, m.Op == opStopBackground)
	}
	ipc.Close(files)
	_ = caller.Send(reply.withError(err)) // the caller may have gone
}

func (d *daemon) describe() cordon.Sandbox {
	ports := d.ports.list()
	d.mu.Lock()
	defer d.mu.Unlock()
	described := d.sandbox
	described.Publish = ports
	described.Runs, described.Ended = []string{}, nil
	for _, r := range d.runs {
		if !r.isOver() {
			described.Runs = append(described.Runs, r.id)
		} else if r.wentToBackground() {
			described.Ended = append(described.Ended, r.id)
		}
	}
	return described
}

func (d *daemon) background(id string, stop bool) (cordon.Background, error) {
	d.mu.Lock()
	runs := slices.Clone(d.runs)
	d.mu.Unlock()
	i := slices.IndexFunc(runs, func(r *run) bool { return r.id == id })
	if i < 0 {
		return cordon.Background{}, cordon.GateArguments.Refuse("`cordon sandbox list` shows the runs that have processes",
			"the sandbox %s has nothing of run %.80q", d.sandbox.Name, id)
	}
	if stop {
		runs[i].stop()
	}
	return runs[i].describe(), nil
}

// handleRun serves one run from its build until its caller hangs up.
func (d *daemon) handleRun(caller *conn, request *buildRequest, streams []int) {
	request.Policy.Host = &request.Host
	request.Command.Saving = request.Saving
	relay := newRelay(request, caller)
	hostTemp, private := d.hostTempFor(request)
	d.screenTemp(request)
	b := boundary.New(boundary.Spec{
		HostTemp:    hostTemp,
		PrivateTemp: private,
		Extra:       request.Extra,
		Command:     request.Command,
		Policy:      request.Policy,
		State:       d.state,
		ABI:         request.ABI,
		Streams:     request.Streams,
		Secrets:     request.Secrets,
		Layers:      request.Layers,
		Lasting:     &d.shared,
	})
	terminal, err := d.build(b, request, streams)
	ipc.Close(streams)
	if err != nil {
		// First, as the init process may still be making overlays in the state directory.
		_ = b.Close()
		ipc.Close([]int{terminal})                // or -1
		_ = caller.Send(message{}.withError(err)) // it may have gone
		return
	}
	var files []int
	if terminal >= 0 {
		files = []int{terminal}
	}
	_ = caller.Send(message{}, files...) // the next receive fails too
	ipc.Close(files)
	r := newRun(b, request, caller)
	r.sandbox = d
	r.relay = relay
	if !d.startWhenTold(r) {
		_ = b.Close()
		return
	}
	r.serveCaller()
}

func (d *daemon) build(b *boundary.Boundary, request *buildRequest, streams []int) (terminal int, err error) {
	if err := d.admit(request, len(streams)); err != nil {
		return -1, err
	}
	d.building.Lock()
	defer d.building.Unlock()
	return b.Build(streams)
}

// admit decides whether the sandbox takes a run, which came with a number of descriptors.
func (d *daemon) admit(request *buildRequest, files int) error {
	passed := len(request.Extra)
	for _, stream := range request.Streams {
		if stream == initproc.Passed {
			passed++
		}
	}
	name := d.sandbox.Name
	switch {
	case passed != files:
		return unix.EMFILE
	case request.Policy.Workspace != d.sandbox.Workspace:
		return cordon.GatePolicy.Refuse("start another sandbox for this one",
			"the sandbox %s is for the workspace %s, and not for %s", name, d.sandbox.Workspace, request.Policy.Workspace)
	case len(request.Layers) > 0 && d.shared.Namespaces == nil:
		return mounts.ErrNoNamespaces
	case len(d.describe().Runs) >= maxRuns:
		return cordon.GatePolicy.Refuse("end some with: cordon sandbox stop "+name+" RUN",
			"%d runs have processes in the sandbox, which is the most", maxRuns)
	}
	return nil
}

// startWhenTold starts the command when its caller says so, and reports whether it did.
func (d *daemon) startWhenTold(r *run) bool {
	m, _, err := r.caller.Receive()
	if err != nil || m.Op != opStart {
		return false
	}
	r.asks = m.Asks
	// Counted before the check, so that a stop either is seen here or waits for this run.
	done := d.running.add()
	if d.alive.Err() != nil || r.observe() != nil { // with no lock, as it may walk the workspace
		done()
		return false
	}
	d.listAndLaunch(r)
	if d.alive.Err() != nil {
		r.terminate(unix.SIGKILL) // the stop may have missed it
	}
	go func() {
		defer d.wake()
		defer done()
		d.wake()
		r.follow()
		d.retire(r)
	}()
	return true
}

// listAndLaunch does both in one step, so that whoever sees the command's work finds it listed.
func (d *daemon) listAndLaunch(r *run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Of the runs that are over, only the newest background runs are kept.
	kept := 0
	for i, old := range slices.Backward(d.runs) {
		if !old.isOver() {
			continue
		}
		if old.wentToBackground() && kept < maxRuns {
			kept++
			continue
		}
		d.runs = slices.Delete(d.runs, i, i+1)
	}
	d.runs = append(d.runs, r)
	r.boundary.Launch()
}

// retire keeps only what can still be asked of a run that is over. Its boundary would hold a quarter of a megabyte.
func (d *daemon) retire(r *run) {
	ended := &run{id: r.id, over: r.over, final: r.final, log: r.log, background: r.wentToBackground()}
	ended.relay = r.relay.unsent()
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.Index(d.runs, r); i >= 0 {
		d.runs[i] = ended
	}
}
