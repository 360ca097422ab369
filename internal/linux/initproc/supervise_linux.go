package initproc

import (
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/proctree"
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

	limits := &watch{process: p}
	if command.pid != 0 {
		go limits.keep()
		go p.keepCovering()
		command.status = p.waitFor(command.pid)
	}
	if anyLeft() {
		limits.check() // a command that gives up on a failed fork is over its limit now
		if p.bare {
			p.signalAll(unix.SIGKILL)
		} else if p.lodger {
			limits.left.Store(true)
			_ = limits.report(kindLeft, command.status) // if the parent is gone, obey ends them
		}
	}
	for reaped := true; reaped; {
		if !p.lodger {
			_ = unix.Kill(everyone, unix.SIGKILL)
		}
		_, err := unix.Wait4(everyone, nil, unix.WALL, nil)
		reaped = !errors.Is(err, unix.ECHILD)
	}
	return limits.report(kindExited, command.status)
}

// anyLeft reaps those that have ended, and reports whether others live.
func anyLeft() bool {
	for {
		if pid, err := unix.Wait4(everyone, nil, unix.WALL|unix.WNOHANG, nil); pid == 0 || errors.Is(err, unix.ECHILD) {
			return pid == 0
		}
	}
}

// signalAll reaches the run's processes and no others.
func (p *process) signalAll(signal unix.Signal) {
	if signal == unix.SIGKILL {
		p.group.Kill()
	}
	each := func() {
		for _, pid := range proctree.Descendants() {
			number, _ := strconv.Atoi(pid)
			_ = unix.Kill(number, signal)
		}
	}
	switch {
	case !p.lodger:
		_ = unix.Kill(everyone, signal)
	case signal != unix.SIGKILL:
		each()
	default:
		// They can fork meanwhile. This process exits when they are gone.
		go p.ending.Do(func() {
			for deadline := time.Now().Add(5 * time.Second); p.bare || time.Now().Before(deadline); time.Sleep(time.Millisecond) {
				each()
			}
			unix.Exit(1) // the commons then ends all that is in it
		})
	}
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

// obey carries out the parent's orders. When the parent is gone, so are the
// run's processes: the kernel ends a namespace with its first one.
func (p *process) obey(group *atomic.Int64) {
	for {
		m, err := p.channel.receive()
		switch {
		case err != nil && p.lodger:
			p.signalAll(unix.SIGKILL)
			return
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
	// Another run can stop the command halfway through its start.
	if p.lodger && all && signal == unix.SIGKILL {
		p.signalAll(signal) // which keeps at it
		return
	}
	for group.Load() == 0 {
		time.Sleep(time.Millisecond) // the command is being started
	}
	command := int(group.Load())
	if all {
		p.signalAll(signal)
		return
	}
	_ = unix.Kill(-command, signal)
	// An interactive shell moves to a group of its own choice.
	if now, err := unix.Getpgid(command); err == nil && now != command {
		_ = unix.Kill(command, signal)
	}
}
