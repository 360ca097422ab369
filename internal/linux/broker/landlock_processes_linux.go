package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// These calls name a process by a number in a register, which cannot change
// after it is judged. adjusters has the position of that number.
var (
	adjusters = map[uint32]int{
		unix.SYS_PRLIMIT64:          0,
		unix.SYS_SETPRIORITY:        1,
		unix.SYS_IOPRIO_SET:         1,
		unix.SYS_SCHED_SETAFFINITY:  0,
		unix.SYS_SCHED_SETSCHEDULER: 0,
		unix.SYS_SCHED_SETPARAM:     0,
		unix.SYS_SCHED_SETATTR:      0,
	}
	signallers = []uint32{
		unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
	}
)

// processes stands in for a PID namespace: the run's own are those below its supervisor.
type processes struct {
	supervisor int
	peers      *Peers
}

// reach lets a call reach the run's own processes and threads.
func (ps processes) reach(pid int32) answer {
	found, descends := proctree.Descends(int(pid), ps.supervisor)
	switch {
	case !found:
		return answer(unix.ESRCH)
	case !descends:
		return answer(unix.EPERM)
	}
	return proceed
}

// signal also takes a process group. None spans two sessions, and the run's have no outsider but its supervisor.
func (ps processes) signal(r *request, pid int32) answer {
	group := -int(pid)
	switch {
	case pid > 0:
		return ps.reach(pid)
	case pid == 0 && r.Number == unix.SYS_FCNTL:
		return proceed
	case pid == 0:
		group, _ = unix.Getpgid(int(r.Thread))
	}
	if group == 1 || group == ps.supervisor {
		return answer(unix.EPERM)
	}
	for _, member := range proctree.Below(ps.supervisor) {
		own, _ := unix.Getpgid(member)
		if own == group {
			return proceed
		}
	}
	return answer(unix.ESRCH)
}
