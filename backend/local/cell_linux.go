package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/cgroup"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/linux/cachemount"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/observer"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A cell is one command's boundary, in the process that watches over it.
type cell struct {
	cmd    cordon.Command
	policy cordon.Policy
	abi    int
	kinds  [3]initproc.Stream
	// shared and umask are set in a lasting sandbox.
	shared *shared
	umask  int
	// layers is set for a preview.
	layers []mounts.Step
	// bare is set for the tier without namespaces, and ownTemp where that needs a temp folder for one run.
	bare    *observer.Bare
	ownTemp string

	state string
	scope observer.Scope
	// missing is [cordon.Enforcement.Missing].
	missing []cordon.Guarantee
	rules   *access.Rules
	// temp is folders, except in a lasting sandbox.
	folders, temp *statedir.Folders
	sandbox       *initproc.Sandbox
	caches        *cachemount.Lease
	stopReleasing func()
	// ahead is set if the sandbox was built before the run.
	ahead    *ahead
	built    initproc.Plan
	boundary *initproc.Boundary
	network  *egress.Network
	gateway  *egress.Gateway
	watcher  *observer.Observer
	group    *cgroup.Group
}

// shared is what the cells of a lasting sandbox have in common.
type shared struct {
	commons   *initproc.Commons
	network   *egress.Network
	folder    *statedir.Lasting
	published []uint16
}

// errNoListener means that no call can wait here, so Landlock must be drawn as usual.
var errNoListener = errors.New("no listener")

// build returns the master of the command's terminal, or -1. Close the cell even if it fails.
func (c *cell) build(state string, streams []int) (terminal int, err error) {
	c.state = state
	// First, so that the new process starts up while the plan is being made.
	spawn := initproc.Spawn
	if c.shared != nil {
		spawn = c.shared.commons.Lodge
	} else if c.bare != nil {
		spawn = initproc.SpawnBare
	}
	c.sandbox, err = spawn()
	if err != nil {
		return -1, noNamespaces{cannotEnforce(err)}
	}
	c.ahead, _ = c.sandbox.Ahead.(*ahead)
	if c.ahead != nil {
		c.caches = c.ahead.caches
	}
	if c.rules, err = access.CompilePreview(c.policy, c.cmd.Env, c.layerPaths(), c.mountCachesEarly); err != nil {
		return -1, err
	}
	c.cmd.Dir = paths.Canonical(paths.Expand(cmp.Or(c.cmd.Dir, "."), c.rules.Home, c.rules.Workspace))
	if !paths.IsDir(c.rules.OnHost(c.cmd.Dir)) || !c.rules.At(c.cmd.Dir).ShowsHost() {
		return -1, refuse(cordon.GateArguments, "start in the workspace", "%s is not a folder that the command can see", c.cmd.Dir)
	}
	if err := c.openFolders(c.rules.Workspace); err != nil {
		return -1, err
	}
	c.missing, c.policy.Limits = []cordon.Guarantee{}, access.WithDefaults(c.policy.Limits)
	if c.built, err = c.plan(); err != nil {
		return -1, err
	}
	if err := c.shareTempCaches(); err != nil {
		return -1, fmt.Errorf("share the workspace's tool caches, which `cordon clean` empties: %w", err)
	}
	boundary, err := c.raise(streams)
	if c.overlaid() && err != nil && strings.HasPrefix(err.Error(), mounts.LayerFailure) {
		return -1, mounts.ErrNoOverlay
	} else if err != nil {
		return -1, noNamespaces{cannotEnforce(err)}
	}
	c.stopReleasing = c.releaseCachesAtEnd()
	if c.boundary = &boundary; boundary.Listener < 0 {
		c.scope = observer.Nothing
	}
	if c.noteMissing(); c.bare != nil {
		c.bare.Supervisor = c.sandbox.Process()
		if index, err := unix.IoctlGetUint32(boundary.Terminal, unix.TIOCGPTN); err == nil {
			c.bare.Terminal = fmt.Sprint("/dev/pts/", index)
		}
		boundary.Sockets, err = netns.OnHost()
	}
	if c.shared != nil {
		c.network = c.shared.network
	} else if err == nil {
		c.network, err = egress.Open(boundary.Sockets, c.rules.Pins)
	}
	if err != nil {
		return boundary.Terminal, err
	}
	c.gateway = c.network.Gateway(c.rules.Pins, egress.UpstreamFrom(os.Getenv))
	switch {
	case c.policy.RefuseMissing && slices.Contains(c.missing, cordon.GuaranteeHostPipes):
		err = errNoListener // it can ask after the run instead
	case c.policy.RefuseMissing && len(c.missing) > 0:
		err = access.RefuseMissing(c.missing)
	case c.scope != observer.Nothing:
	case len(c.layers) > 0:
		err = mounts.ErrNoMounts // nothing would move a folder, or a file between two mounts
	case c.asks():
		err = errNoListener
	case len(c.rules.Hosts) > 0:
		err = refuse(cordon.GatePolicy, "run Cordon outside that sandbox, or allow no host",
			"this host cannot carry connections, as a sandbox around Cordon already watches its system calls")
	}
	return boundary.Terminal, err
}

// openFolders does nothing the second time.
func (c *cell) openFolders(workspace string) (err error) {
	if c.folders != nil {
		return nil
	}
	c.folders, err = statedir.Open(c.state, workspace)
	if c.temp = c.folders; err == nil && c.shared != nil {
		c.temp, err = c.shared.folder.Open()
	}
	if err != nil {
		return fmt.Errorf("make the private temp folder: %w", err)
	}
	return nil
}

func cannotEnforce(err error) error {
	hint := "`cordon doctor` shows what this host can enforce"
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSPC) {
		hint = hostcheck.NamespaceHint()
	}
	return refuse(cordon.GatePolicy, hint, "this host cannot enforce the boundary: %v", err)
}

func (c *cell) noteMissing() {
	switch {
	case c.scope < observer.Writes || c.policy.Observe == cordon.ObserveOff:
		c.missing = append(c.missing, cordon.GuaranteeDenials, cordon.GuaranteeChanged)
	case c.scope < observer.Reads:
		c.missing = append(c.missing, cordon.GuaranteeReadDenials)
	}
	if c.asks() && c.bare == nil && len(c.rules.WriteCeiling()) > 0 {
		// Landlock cannot be relaxed, so for a run that asks it is drawn at the ceiling. Only the observer closes the pipes there.
		c.missing = append(c.missing, cordon.GuaranteeHostPipes)
	}
	if c.boundary.SkippedOverlay && !slices.Contains(c.missing, cordon.GuaranteeHostCaches) {
		c.missing = append(c.missing, cordon.GuaranteeHostCaches)
	}
}

func (c *cell) close() (err error) {
	if c.watcher != nil {
		c.watcher.Close()
	}
	// Before the first process exits, or this one would be left to free its mounts.
	if b := c.boundary; b != nil {
		for _, fd := range append([]int{b.Root, b.Network, int(b.Listener)}, b.Layers...) {
			_ = unix.Close(fd) // -1 for one that it does not have
		}
	}
	c.stopNetwork()
	c.group.Close()
	if c.stopReleasing != nil {
		c.stopReleasing()
	}
	if c.folders != nil {
		c.folders.AwaitMounted()
	}
	if c.sandbox != nil {
		err = closeWithCaches(c.sandbox, c.caches)
	}
	if c.folders != nil {
		c.folders.EndCacheChanges()
	}
	if c.ahead != nil {
		err = errors.Join(err, c.ahead.folders.Close())
	}
	if c.buildAhead() {
		return err
	}
	if c.ownTemp != "" {
		err = errors.Join(err, statedir.Remove(c.ownTemp))
	}
	for _, folders := range slices.Compact([]*statedir.Folders{c.folders, c.temp}) {
		if folders != nil {
			err = errors.Join(err, folders.Close())
		}
	}
	return err
}

func (c *cell) stopNetwork() {
	if c.gateway != nil {
		if c.gateway.Stop(); c.shared == nil {
			c.network.Close()
		}
	}
}
