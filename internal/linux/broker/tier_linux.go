package broker

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Tier describes what holds a sandbox's boundary. It is a [*Namespaces] or a [*Landlock].
type Tier interface {
	start(*sandbox, *denier, *connector) tier
}

// A tier is all that differs between a sandbox with namespaces and one without.
// The other parts judge a call by the policy, and the tier then sees to it that the verdict takes effect.
type tier interface {
	fileview.Tier
	fileTier
	socketTier

	// intercept sees each call first, and answers those that only this tier's filter sends.
	intercept(r *request) (outcome answer, handled bool)
	// kernelJudges reports whether the kernel holds the boundary for this call, whatever its arguments become.
	// If not, the call never proceeds.
	kernelJudges(r *request) bool
	// mayCache reports whether the boundary holds when a lookup is out of date.
	mayCache() bool
	// mayBeAbandoned reports whether processes can outlive the sandbox's supervisor.
	mayBeAbandoned() bool
	close()
}

// The methods named finish get a call that the policy allows. They return proceed, or do its work.
type fileTier interface {
	finishProbe(r *request, p *place) answer
	finishEdit(r *request, e edit) answer
	// openToRead takes the opens that the kernel would not answer as the policy has it.
	openToRead(r *request, p *place) (outcome answer, handled bool)
	// changeUnnamed is for a change of attributes whose path leads to no file with a name.
	changeUnnamed(r *request) (outcome answer, handled bool)
	// showDevice lets a call examine a device of the host. It reports whether the sandbox has changed for that.
	showDevice(r *request, p *place) bool
	// explainExec reports an execve that the policy allows and the kernel will not.
	explainExec(r *request, p *place)

	// stopsMove reports whether the kernel would refuse a move that the policy allows.
	stopsMove(r *request, m move) bool
	// hostPath returns the host's path for a name that the command may change, or "".
	hostPath(p *place) string
	// rebind keeps a granted path on the file that the host has there now.
	rebind(path string)
	// isStale reports whether a call reaches a newly granted place by a way that the grant has not opened.
	isStale(r *request, p *place, op cordon.Op) bool

	// hasMounted reports whether the command finds a mount with this content at the path of a masked file.
	hasMounted(path string, content []byte) bool
	// leaks reports whether the kernel would let the command read a place that is unseen.
	leaks(p *place) bool
	// leadsToShown reports whether the command must pass through this sealed directory to its own files.
	leadsToShown(dir string) bool
	// leavesNameFree reports whether the command may have a file of its own where this rule hides the host's.
	leavesNameFree(rule cordon.Rule) bool
	// closesToWrites reports whether the kernel refuses to open a file that no rule stops.
	closesToWrites(path string) bool
	// ownsTerminal reports whether path is a pty that the command made or was given.
	ownsTerminal(path string) bool
}

type socketTier interface {
	// file is nil unless the address is a path.
	finishBind(r *request, to address, file *place) answer
	finishConnect(r *request, to address, file *place) answer
	finishSend(r *request) answer

	// borrowSocket returns a copy of the socket that a call is on.
	borrowSocket(r *request) (int, error)
	// connected is for a borrowed socket that has connected, or begun to. It is called without the broker's lock.
	connected(socket int)
	// ownsSocket reports whether a unix socket of the sandbox's network is the sandbox's.
	ownsSocket(socket sockdiag.Unix) bool
	// ownsServers reports whether there are any of these listening sockets, and all are the sandbox's.
	ownsServers(inodes []uint32) bool
	// isPrivate reports whether no process of the host can have made a socket at a writable path.
	isPrivate(path string, verdict access.Verdict) bool
	// hasRelayAt reports whether a port of the sandbox's loopback is the gateway's.
	hasRelayAt(port uint16) bool
}
