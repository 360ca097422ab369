package broker

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// Peers are the runs of one lasting sandbox without namespaces, which may reach each other's
// servers and signal each other's processes. It is safe for concurrent use, and nil has no runs.
type Peers struct {
	mu sync.Mutex
	// servers has the inodes of each run's listening and UDP sockets, by its supervisor.
	servers map[int]map[uint32]bool
}

// PeerFilter returns the rules that send the calls by which a run may signal a peer.
// byFile is false where the kernel cannot keep a signal through a pidfd inside.
func PeerFilter(byFile bool) []seccomp.Rule {
	rules := []seccomp.Rule{notify.Rule(unix.SYS_KILL)}
	if byFile {
		rules = append(rules, notify.Rule(unix.SYS_PIDFD_SEND_SIGNAL))
	}
	return rules
}

func (p *Peers) change(edit func()) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.servers == nil {
		p.servers = map[int]map[uint32]bool{}
	}
	edit()
}

func (p *Peers) join(supervisor int) { p.change(func() { p.servers[supervisor] = map[uint32]bool{} }) }

func (p *Peers) leave(supervisor int) { p.change(func() { delete(p.servers, supervisor) }) }

func (p *Peers) addServer(supervisor int, inode uint32) {
	p.change(func() { p.servers[supervisor][inode] = true })
}

func (p *Peers) dropServer(supervisor int, inode uint32) {
	p.change(func() { delete(p.servers[supervisor], inode) })
}

// Serves reports whether a socket is a server of one of the runs.
func (p *Peers) Serves(inode uint32) (found bool) {
	p.change(func() {
		for _, servers := range p.servers {
			found = found || servers[inode]
		}
	})
	return found
}

func (p *Peers) besides(supervisor int) (others []int) {
	p.change(func() { others = slices.Collect(maps.Keys(p.servers)) })
	return slices.DeleteFunc(others, func(other int) bool { return other == supervisor })
}

// signalPeer sends a signal that is meant for another run's processes, as Landlock keeps each run's own inside.
func (ps processes) signalPeer(r *request) (outcome answer, handled bool) {
	others := ps.peers.besides(ps.supervisor)
	if len(others) == 0 {
		return proceed, false
	}
	pid, signal := int(int32(r.Args[0])), unix.Signal(int32(r.Args[1]))
	if r.Number == unix.SYS_PIDFD_SEND_SIGNAL {
		pid = processBehind(r.Caller(), pid)
	}
	targets := []int{pid}
	if pid < -1 {
		targets = groupBelow(others, -pid)
	}
	for _, target := range targets {
		if sent, isPeer := signalBelow(others, target, signal); isPeer {
			outcome, handled = sent, true
		}
	}
	return outcome, handled
}

// signalBelow opens the process before it judges the ID, so that no other process can take its place.
func signalBelow(supervisors []int, pid int, signal unix.Signal) (outcome answer, isPeer bool) {
	if pid <= 0 {
		return proceed, false
	}
	process, err := unix.Open("/proc/"+strconv.Itoa(pid), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return proceed, false
	}
	defer unix.Close(process)
	for _, supervisor := range supervisors {
		if _, descends := proctree.Descends(pid, supervisor); descends {
			return answerFor(unix.PidfdSendSignal(process, signal, nil, 0)), true
		}
	}
	return proceed, false
}

func groupBelow(supervisors []int, group int) (members []int) {
	for _, supervisor := range supervisors {
		for _, pid := range proctree.Below(supervisor) {
			if own, _ := unix.Getpgid(pid); own == group {
				members = append(members, pid)
			}
		}
	}
	return members
}

// processBehind returns the process of a caller's pidfd, or zero.
func processBehind(caller notify.Thread, fd int) int {
	info, _ := os.ReadFile(caller.Proc("fdinfo/" + strconv.Itoa(fd)))
	_, rest, _ := strings.Cut(string(info), "\nPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	pid, _ := strconv.Atoi(number)
	return max(pid, 0)
}
