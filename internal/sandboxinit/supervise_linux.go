package sandboxinit

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/mounts"
	"github.com/cordon-run/cordon/internal/proctree"
)

// everyone, as a process number, is all of the namespace but this process.
const everyone = -1

// supervise runs the command and reports once it and all it left behind are gone.
func (p *process) supervise(l *launcher) error {
	var group atomic.Int64
	go p.obey(&group)
	close(l.start)
	command := <-l.started
	group.Store(int64(command.pid))
	closeAll(p.streams[:])

	limits := &watch{plan: &p.plan}
	if command.pid != 0 {
		go limits.run()
		go p.keepCovering()
		command.status = p.waitFor(command.pid)
	}
	// A command that gives up on a failed fork is over its limit now.
	if unix.Kill(everyone, 0) == nil {
		limits.check()
	}
	for reaped := true; reaped; {
		_ = unix.Kill(everyone, unix.SIGKILL)
		_, err := unix.Wait4(everyone, nil, unix.WALL, nil)
		reaped = !errors.Is(err, unix.ECHILD)
	}
	var usage unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_CHILDREN, &usage); err != nil {
		return err
	}
	return p.channel.send(message{kind: kindExited, values: [5]int64{
		int64(command.status), usage.Utime.Nano() + usage.Stime.Nano(), usage.Maxrss << 10,
		flag(limits.overMemory.Load()), flag(limits.overProcs.Load()),
	}})
}

// keepCovering polls, as closing an inotify instance would add milliseconds to every run.
func (p *process) keepCovering() {
	for range time.Tick(50 * time.Millisecond) {
		p.view.Cover()
	}
}

// waitFor reaps orphans until the command itself ends.
func (p *process) waitFor(command int) unix.WaitStatus {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(everyone, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case err != nil || pid != command:
		case status.Exited() || status.Signaled():
			return status
		default:
			_ = p.channel.send(message{kind: kindStopped})
		}
	}
}

// obey carries out the parent's orders. When the parent is gone it exits, and
// the kernel ends every process of the namespace.
func (p *process) obey(group *atomic.Int64) {
	for {
		m, err := p.channel.receive()
		switch {
		case err != nil:
			unix.Exit(1)
		case m.kind == kindSignal:
			go p.signal(unix.Signal(m.values[0]), m.values[1] != 0, group)
		case m.kind == kindCover:
			p.view.Cover()
			_ = p.channel.send(message{kind: kindRefreshed})
		case m.kind == kindWiden:
			var widening mounts.Widening
			if _, err = m.unpack(&widening); err == nil {
				err = p.view.Widen(widening)
			}
			_ = p.channel.send(message{kind: kindRefreshed, values: [5]int64{errnoOf(err)}})
		case m.kind == kindRefresh:
			err := p.view.Refresh(mounts.Step{Target: m.text, Source: m.text, Writable: true, Placeholder: m.values[0] != 0})
			_ = p.channel.send(message{kind: kindRefreshed, values: [5]int64{errnoOf(err)}})
		}
	}
}

func (p *process) signal(signal unix.Signal, all bool, group *atomic.Int64) {
	for group.Load() == 0 {
		time.Sleep(time.Millisecond) // the command is being started
	}
	command := int(group.Load())
	if all {
		_ = unix.Kill(everyone, signal)
		return
	}
	_ = unix.Kill(-command, signal)
	// An interactive shell moves to a group of its own choice.
	if now, err := unix.Getpgid(command); err == nil && now != command {
		_ = unix.Kill(command, signal)
	}
}

// A watch ends a command that holds too much memory or too many processes.
type watch struct {
	plan                  *Plan
	overMemory, overProcs atomic.Bool
	samples               atomic.Int64
}

func (w *watch) run() {
	const interval = 20 * time.Millisecond
	for pause := interval; ; {
		time.Sleep(pause)
		began := time.Now()
		w.check()
		// Sampling many processes takes at most a tenth of a core.
		pause = min(max(interval, 10*time.Since(began)), 10*interval)
	}
}

func (w *watch) check() {
	// Looking at every descriptor takes longer, so only each fifth sample does.
	switch sample := proctree.Take(w.samples.Add(1)%5 == 0); {
	case sample.Tasks > w.plan.MaxProcs:
		w.overProcs.Store(true)
	case sample.Exceeds(w.plan.Memory):
		w.overMemory.Store(true)
	default:
		return
	}
	_ = unix.Kill(everyone, unix.SIGKILL)
}
