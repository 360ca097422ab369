package observer

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// Some files of /proc show more to an opener with capabilities, which the observer may have and the command has not.
var (
	// systemEntries are the names in /proc that do not.
	systemEntries = strings.Fields(`cgroups cpuinfo crypto devices diskstats filesystems loadavg meminfo partitions
		pressure stat swaps sys tty uptime version vmstat`)
	// privilegedEntries are the names in a process's directory that do.
	privilegedEntries = []string{"mem", "pagemap", "stack"}
)

// readProc opens a file of /proc for a command that may not see other processes. If it proceeds, Landlock refuses.
func (o *Observer) readProc(r *request, p *place) answer {
	r.how.flags &^= unix.O_CREAT
	top, rest, _ := strings.Cut(strings.TrimPrefix(p.path, "/proc/"), "/")
	if top == "self" {
		top = strconv.Itoa(r.self())
	}
	pid, err := strconv.Atoi(top)
	switch {
	case p.path == "/proc", slices.Contains(systemEntries, top) && p.stat.Mode&unix.S_IROTH != 0:
		return o.callAt(r, p)
	case err != nil, slices.Contains(privilegedEntries, path.Base(rest)):
		return proceed
	}
	return o.onBehalf(r, func() answer { return o.readOwnProcess(r, pid, cmp.Or(rest, ".")) })
}

// self returns the ID that the caller's path means, as resolving it makes /proc/self of /proc/thread-self.
func (r *request) self() int {
	name, _ := r.text(r.arg(r.path))
	if paths.Within(name, "/proc/thread-self") {
		return int(r.Thread)
	}
	return r.process()
}

// readOwnProcess opens the directory before it judges the ID. If another process then
// takes that ID, the directory is still the dead one's, and nothing opens in it.
func (o *Observer) readOwnProcess(r *request, pid int, name string) answer {
	process, err := paths.OpenDir("/proc/" + strconv.Itoa(pid))
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(process)
	_, own := proctree.Descends(pid, o.Bare.Supervisor)
	if !own {
		return answer(unix.ENOENT)
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH}
	dir, err := unix.Openat2(process, path.Dir(name), &how)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	return o.openFor(r, dir, path.Base(name), false)
}
