package broker

import (
	"bytes"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Namespaces describes a sandbox with its own mounts, processes and network. Those hold the boundary.
//
// The policy allows two things that mounts cannot: making or removing a granted name in a directory that is
// read-only, and moving a file between two writable mounts. The broker does those itself, on the host.
type Namespaces struct {
	// Temp is the host's directory behind the private /tmp.
	Temp string
	// Rebind makes the sandbox show what the host now has at a granted path.
	Rebind func(path string) error
	// ShowDevice gives the sandbox a symlink in the host's /dev, or a device node that cannot be opened.
	ShowDevice func(path string) error
	// Shared says that other runs have sockets in this network.
	Shared bool
}

type namespaceTier struct {
	*sandbox
	config    *Namespaces
	connector *connector
	// shownDevices has the names that ShowDevice has added.
	shownDevices map[string]bool
	// checkedEntries has the granted paths at which rebind has looked for the mount.
	checkedEntries map[string]bool
}

func (n *Namespaces) start(s *sandbox, _ *denier, c *connector) tier {
	return &namespaceTier{
		sandbox:        s,
		config:         n,
		connector:      c,
		shownDevices:   map[string]bool{},
		checkedEntries: map[string]bool{},
	}
}

// The kernel needs no help with these.

func (*namespaceTier) intercept(*request) (answer, bool)           { return proceed, false }
func (*namespaceTier) changeUnnamed(*request) (answer, bool)       { return proceed, false }
func (*namespaceTier) finishBind(*request, address, *place) answer { return proceed }
func (*namespaceTier) explainExec(*request, *place)                {}
func (*namespaceTier) connected(int)                               {}
func (*namespaceTier) close()                                      {}

// The mounts show all that the command may use, and nothing else.

func (*namespaceTier) kernelJudges(*request) bool { return true }
func (*namespaceTier) mayCache() bool             { return true }
func (*namespaceTier) leaks(*place) bool          { return false }
func (*namespaceTier) leadsToShown(string) bool   { return false }
func (*namespaceTier) closesToWrites(string) bool { return false }

// All processes, terminals and sockets in the namespaces are the sandbox's own, and end with it.

func (*namespaceTier) mayBeAbandoned() bool             { return false }
func (*namespaceTier) ownsSocket(sockdiag.Unix) bool    { return true }
func (*namespaceTier) ownsServers(inodes []uint32) bool { return len(inodes) > 0 }
func (*namespaceTier) hasRelayAt(port uint16) bool      { return port == netns.RelayPort }

func (*namespaceTier) ownsTerminal(path string) bool {
	number, ok := strings.CutPrefix(path, "/dev/pts/")
	return ok && number != "ptmx"
}

func (*namespaceTier) leavesNameFree(rule cordon.Rule) bool {
	return rule == cordon.RuleHostTemp || rule == cordon.RuleDevice
}

func (t *namespaceTier) hasMounted(path string, content []byte) bool {
	var stat unix.Stat_t
	if t.view.Lstat(path, &stat) != nil || stat.Size != int64(len(content)) {
		return false
	}
	shown, err := t.view.ReadFile(path, stat.Size)
	return err == nil && bytes.Equal(shown, content)
}

func (t *namespaceTier) isPrivate(path string, verdict access.Verdict) bool {
	// An overlay shows the host's socket, and refuses to connect to it.
	if verdict.Store == access.Cache && paths.StampOf(path).Is(unix.S_IFSOCK) {
		return false
	}
	return verdict.Store != access.Host || t.rules().Previewed(path)
}

func (*namespaceTier) borrowSocket(r *request) (int, error) {
	return r.Caller().Borrow(int(int32(r.Args[0])))
}

func (t *namespaceTier) finishConnect(r *request, to address, file *place) answer {
	if t.connector.always || t.landlockStops(file) {
		return t.connector.connect(r, to, file)
	}
	return proceed
}

// landlockStops reports whether an allowed socket file is one that this run's Landlock rules do not cover:
// granted since, or made by another run in the shared network.
func (t *namespaceTier) landlockStops(file *place) bool {
	if file == nil {
		return false
	}
	return t.connector.grantedLate(file) || t.config.Shared && t.connector.mayConnect(file.Path, &file.Stat, true)
}

func (t *namespaceTier) finishEdit(r *request, e edit) answer {
	if e.changesName() && t.rules().Entry(e.Path) {
		return t.changeEntry(r, e.Path)
	}
	if t.isStale(r, e.place, cordon.OpWrite) && !r.held {
		return t.repeat(r, e.place, cordon.OpWrite)
	}
	return proceed
}

// changeEntry makes or removes a granted name in a read-only directory, and then shows it to the sandbox.
func (t *namespaceTier) changeEntry(r *request, path string) answer {
	if !r.mayActFor() {
		return proceed
	}
	var outcome answer
	switch r.Action {
	case notify.Open, notify.OpenHow, notify.Creat:
		outcome = t.createEntry(r, path)
	case notify.Mkdir:
		outcome = t.mkdirOnHost(r, path)
	case notify.Unlink, notify.Rmdir:
		outcome = t.inHostDir(path, func(dir int, name string) error { return unlink(dir, name, r.RemovesDirectory()) })
	default:
		return proceed
	}
	t.rebind(path)
	return outcome
}

// createEntry hands over the open file, as the caller may have asked for a new one.
func (t *namespaceTier) createEntry(r *request, path string) answer {
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK | unix.O_SYNC
	fd, mode := -1, r.Caller().ApplyUmask(r.how.Mode)
	outcome := t.inHostDir(path, func(dir int, name string) (err error) {
		fd, err = unix.Openat(dir, name, int(r.how.Flags&kept)|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		return err
	})
	if outcome == answer(unix.EEXIST) && !r.how.Has(unix.O_EXCL) {
		return proceed
	}
	if outcome != succeed {
		return outcome
	}
	_ = unix.Fchmod(fd, mode) // undoes our own umask
	t.rebind(path)
	return r.handOver(fd)
}

func (t *namespaceTier) rebind(path string) {
	shown, granted := t.entries[path]
	if !granted {
		return
	}
	// The host may have made the file after the mounts were made, and before the broker started.
	if !t.checkedEntries[path] && !t.view.HasMountAt(path) {
		shown, t.entries[path] = 0, 0
	}
	t.checkedEntries[path] = true
	now := paths.StampOf(t.view.HostName(path)).Inode
	if now == shown {
		return
	}
	// Without the mount the path stays read-only, and the next change tries again.
	if err := t.config.Rebind(path); err == nil {
		t.entries[path] = now
	}
}

func (t *namespaceTier) stopsMove(r *request, m move) bool {
	if t.isStale(r, m.from, cordon.OpWrite) || t.isStale(r, m.to, cordon.OpWrite) {
		return true
	}
	return t.view.MountOf(paths.Parent(m.from.Path)) != t.view.MountOf(paths.Parent(m.to.Path))
}

func (t *namespaceTier) hostPath(p *place) string {
	if !t.mountsAllowChange(p.Path) {
		return ""
	}
	rest, inTemp := strings.CutPrefix(p.Path, access.TempDir+"/")
	if inTemp && p.Write && p.Store == access.Private {
		return t.config.Temp + "/" + rest
	}
	if p.WritesHost() {
		return p.Path
	}
	return ""
}

// mountsAllowChange reports whether a name is on a writable mount, and is no mount point. The mounts have the
// last word, as a file system may know a protected directory under spellings that the rules do not.
func (t *namespaceTier) mountsAllowChange(path string) bool {
	dir, err := t.view.Open(paths.Parent(path), unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	var fs unix.Statfs_t
	if unix.Fstatfs(dir, &fs) != nil || fs.Flags&unix.ST_RDONLY != 0 {
		return false
	}
	return !t.view.HasMountAt(path)
}

// finishSend has nothing to do, as the kernel keeps a datagram inside.
func (*namespaceTier) finishSend(*request) answer { return proceed }
