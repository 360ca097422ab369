package observer

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// These calls name a process by a number in a register, which cannot change
// after it is judged. adjusters has the position of that number.
var (
	adjusters = map[uint32]int{
		unix.SYS_PRLIMIT64: 0, unix.SYS_SETPRIORITY: 1, unix.SYS_IOPRIO_SET: 1,
		unix.SYS_SCHED_SETAFFINITY: 0, unix.SYS_SCHED_SETSCHEDULER: 0, unix.SYS_SCHED_SETPARAM: 0, unix.SYS_SCHED_SETATTR: 0,
	}
	signallers = []uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}
)

// adjust lets a call reach the run's own processes and threads.
func (o *Observer) adjust(pid int32) answer {
	switch found, descends := proctree.Descends(int(pid), o.Bare.Supervisor); {
	case !found:
		return answer(unix.ESRCH)
	case !descends:
		return answer(unix.EPERM)
	}
	return proceed
}

// signal also takes a process group. None spans two sessions, and the run's have no outsider but its supervisor.
func (o *Observer) signal(r *request, pid int32) answer {
	group := -int(pid)
	switch {
	case pid > 0:
		return o.adjust(pid)
	case pid == 0 && r.Number == unix.SYS_FCNTL:
		return proceed
	case pid == 0:
		group, _ = unix.Getpgid(int(r.Thread))
	}
	if group == 1 || group == o.Bare.Supervisor {
		return answer(unix.EPERM)
	}
	if slices.ContainsFunc(proctree.Below(o.Bare.Supervisor), func(member int) bool {
		own, _ := unix.Getpgid(member)
		return own == group
	}) {
		return proceed
	}
	return answer(unix.ESRCH)
}
