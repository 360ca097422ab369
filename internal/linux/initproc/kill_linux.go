package initproc

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// everyone, as a PID, is all of the namespace but this process for kill, and any child for wait.
const everyone = -1

// signal is the other end of [Sandbox.Signal].
func (p *process) signal(signal unix.Signal, all bool) {
	// Another run can stop the command halfway through its start, so this must not wait for it.
	if p.role != ownNamespaces && all && signal == unix.SIGKILL {
		p.signalAll(signal)
		return
	}
	for p.commandPID.Load() == 0 {
		time.Sleep(time.Millisecond) // the command is being started
	}
	if all {
		p.signalAll(signal)
		return
	}
	command := int(p.commandPID.Load())
	_ = unix.Kill(-command, signal)
	// An interactive shell moves to a process group of its own choice.
	if group, err := unix.Getpgid(command); err == nil && group != command {
		_ = unix.Kill(command, signal)
	}
}

// signalAll reaches the run's processes and no others.
func (p *process) signalAll(signal unix.Signal) {
	if signal == unix.SIGKILL {
		p.cgroup.Kill()
	}
	switch {
	case p.role == ownNamespaces:
		_ = unix.Kill(everyone, signal)
		if signal == unix.SIGKILL && p.tripwires != nil {
			time.AfterFunc(time.Second, exitIfServerIsStuck)
		}
	case signal == unix.SIGKILL:
		go p.killing.Do(p.keepKilling)
	default:
		signalDescendants(signal)
	}
}

// exitIfServerIsStuck is for killed processes that are still there. One that waits for the tripwires' server
// ends only with its reply, or with this process.
func exitIfServerIsStuck() {
	stuck := time.AfterFunc(3*time.Second, func() { unix.Exit(1) })
	_ = unix.Statfs("/", &unix.Statfs_t{}) // the kernel asks the server each time
	stuck.Stop()
}

// keepKilling repeats, as the processes can fork meanwhile. This process exits when they are gone.
func (p *process) keepKilling() {
	deadline := time.Now().Add(5 * time.Second)
	// Without namespaces nothing else could end them, so there is no giving up.
	for p.role == noNamespaces || time.Now().Before(deadline) {
		signalDescendants(unix.SIGKILL)
		time.Sleep(time.Millisecond)
	}
	unix.Exit(1) // the holder then ends all that is in the shared namespaces
}

func signalDescendants(signal unix.Signal) {
	for _, name := range proctree.Descendants() {
		pid, _ := strconv.Atoi(name)
		_ = unix.Kill(pid, signal)
	}
}
