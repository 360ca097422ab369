package boundary

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/sysinfo"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// noNamespaces is the tier for a host that allows none. Landlock confines the command among
// the host's own mounts, and the broker acts for it where Landlock is too coarse.
type noNamespaces struct {
	*Boundary
	view    *broker.Landlock
	network *egress.Network
	// runTemp is set where the run needs a temp directory of its own in the host's /tmp.
	runTemp string
}

func (*noNamespaces) name() cordon.Tier { return cordon.TierLandlock }

func (t *noNamespaces) spawn() (*initproc.Sandbox, error) {
	if t.spec.Lasting != nil {
		return t.spec.Lasting.spawn()
	}
	return initproc.SpawnWithoutNamespaces()
}

func (*noNamespaces) expectCaches(string, string, []string) error { return nil }

func (t *noNamespaces) makePlan() (initproc.Plan, error) {
	if yamaForbidsObserving() {
		return initproc.Plan{}, cordon.GatePolicy.Refuse(hostcheck.NamespaceHint(),
			"this host allows no namespaces, and its kernel.yama.ptrace_scope keeps Cordon from acting for a command")
	}
	t.pointAtCopies()
	if err := t.compileForHostMounts(); err != nil {
		return initproc.Plan{}, err
	}
	resolver, err := t.resolverSteps(netns.ResolvConf + netns.OverTCP)
	if err != nil {
		return initproc.Plan{}, err
	}
	t.view.StandIns = map[string]string{}
	for _, step := range resolver {
		t.view.StandIns[paths.Canonical(step.Target)] = step.Source
	}
	t.addMissing(
		cordon.GuaranteePrivateTemp,
		cordon.GuaranteeProtectedMounts,
		cordon.GuaranteePrivateLoopback,
		cordon.GuaranteePrivateProcesses,
	)
	t.planMirrors()
	if len(t.spec.Policy.Files.Copies) > 0 {
		t.addMissing(cordon.GuaranteeCopyMounts)
	}
	t.scope = max(t.wantedScope(), notify.Writes)
	return initproc.Plan{
		Mounts:   mounts.Plan{Superuser: os.Geteuid() == 0},
		Landlock: t.spec.Agent.keepSymlinksOut(t.landlockRules()),
		Filter:   t.filter(),
		Listen:   true,
	}, nil
}

// yamaForbidsObserving reports whether this process may not look into its own descendants.
func yamaForbidsObserving() bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if len(scope) == 0 {
		return false
	}
	const rootOnly, nobody = '2', '3'
	return scope[0] == nobody || scope[0] == rootOnly && os.Geteuid() != 0
}

// pointAtCopies gives the command the real path of each copy, as none can be mounted in its place.
func (t *noNamespaces) pointAtCopies() {
	moves := filetree.Moves(t.rules.Copies)
	cmd := &t.spec.Command
	cmd.Dir = moves.Path(cmd.Dir)
	cmd.Args = slices.Clone(cmd.Args)
	for i, arg := range cmd.Args {
		cmd.Args[i] = moves.Path(arg)
	}
	cmd.Env = slices.Clone(cmd.Env)
	for i, entry := range cmd.Env {
		name, value, _ := strings.Cut(entry, "=")
		cmd.Env[i] = name + "=" + moves.Path(value)
	}
}

// compileForHostMounts compiles the rules anew, for the host's own view of the files.
func (t *noNamespaces) compileForHostMounts() error {
	mounted := t.rules
	compile := func(tempDirs ...string) error {
		rules, err := mounted.Unmounted(tempDirs...)
		if err != nil {
			return err
		}
		t.rules = rules
		t.view.Read, t.view.Write = rules.Reach()
		return nil
	}
	// A sandbox that has needed its own directory once keeps to it.
	if lasting := t.spec.Lasting; lasting != nil && lasting.Dir.Temp() != "" {
		t.runTemp = lasting.Dir.Temp()
		return compile(t.temp.Temp, t.runTemp)
	}
	if err := compile(t.temp.Temp); err != nil {
		return err
	}
	if slices.Contains(t.view.Write, access.TempDir) {
		return nil
	}
	// With something closed in /tmp, a program that is built there could not be run.
	dir, err := t.makeRunTemp()
	if errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	t.runTemp = dir
	return compile(t.temp.Temp, t.runTemp)
}

func (t *noNamespaces) makeRunTemp() (string, error) {
	if t.spec.Lasting != nil {
		return t.spec.Lasting.Dir.TempIn(access.TempDir)
	}
	return os.MkdirTemp(access.TempDir, "cordon-")
}

func (t *noNamespaces) landlockRules() landlock.Rules {
	devices := append(slices.Clone(sysinfo.HarmlessDevices), paths.Canonical("/dev/ptmx"))
	rules := landlock.Rules{
		ABI:   min(t.spec.ABI, landlock.SocketABI-1),
		Read:  slices.Concat(t.view.Read, devices),
		Write: slices.Concat(devices, t.view.Write),
	}
	if !t.view.OwnProcesses {
		rules.Read = append(rules.Read, "/proc")
	}
	return rules
}

func (t *noNamespaces) filter() seccomp.Program {
	rules := slices.Concat(seccomp.Baseline(), broker.UnixDatagrams(), noUnixDatagrams(), seccomp.WithoutNamespaces())
	observesSignals := t.spec.ABI < landlock.ScopeABI
	if observesSignals {
		rules = append(rules, seccomp.NoSignalsByFile()...)
	}
	rules = t.refusing(append(rules, seccomp.NoUserNamespaces()...))
	observed := notify.Filter(max(t.neededScope(), t.scope))
	// With no mounts, stat works on hidden files too and is never a denial. The broker answers it only
	// for a masked file, for a hidden one that git tracks, and in a cache that is mirrored in place.
	answersStat := slices.ContainsFunc(t.rules.Nodes, t.isMaskedFile) || len(t.rules.HiddenTracked()) > 0
	if !answersStat && !t.divertsCaches() {
		observed = notify.WithoutStat(observed)
	}
	if t.spec.Lasting != nil {
		rules = append(rules, broker.PeerFilter(!observesSignals)...)
	}
	return seccomp.Compile(slices.Concat(rules, broker.LandlockFilter(observesSignals), observed))
}

func (t *noNamespaces) isMaskedFile(node access.Node) bool {
	return t.rules.IsMasked(node.Path) && !t.absent(node)
}

// neededScope is what the broker must see whatever is to be reported. It opens what
// Landlock has no rule for, and closes a hidden name that is not there yet.
func (t *noNamespaces) neededScope() notify.Scope {
	if t.asks() || t.view.OwnProcesses || slices.ContainsFunc(t.rules.Nodes, t.beyondLandlock) {
		return notify.Walks
	}
	return notify.Reads
}

// beyondLandlock reports whether Landlock's rules differ from the verdict at a node.
func (t *noNamespaces) beyondLandlock(node access.Node) bool {
	readable := paths.WithinAny(node.Path, t.view.Read)
	if !node.Read && readable {
		return true
	}
	return node.Write && (!readable || !paths.IsDir(node.Path))
}

func (t *noNamespaces) environment() ([]string, []initproc.CacheFallback) {
	env := t.baseEnvironment(cmp.Or(t.runTemp, access.TempDir))
	t.refreshMirrors()
	env, fallbacks := t.redirectCaches(env, t.temp.Temp, func(v access.Verdict) bool { return v.Write })
	return t.withHostModules(env), fallbacks
}

// withHostModules lets Go copy what the host's module cache holds, as it can be laid out like a proxy.
func (t *noNamespaces) withHostModules(env []string) []string {
	proxies := environ.Get(env, "GOPROXY")
	// With hosts allowed, Go's own setting must stay in force unless the variable overrides that anyway.
	if proxies == "" && len(t.rules.Hosts) > 0 {
		return env
	}
	for _, cache := range t.rules.Caches {
		download := cache.Dir + "/cache/download"
		if cache.Name != "go-mod" || strings.ContainsAny(download, ",| %#?") {
			continue
		}
		if t.rules.At(download).Read && paths.IsDir(download) {
			return environ.Set(env, "GOPROXY", "file://"+download+","+cmp.Or(proxies, "direct"))
		}
	}
	return env
}

func (t *noNamespaces) openNetwork() (*egress.Network, error) {
	// Now, as the master is the caller's once Build has returned.
	if index, err := unix.IoctlGetUint32(t.inside.Terminal, unix.TIOCGPTN); err == nil {
		t.view.Terminal = fmt.Sprint("/dev/pts/", index)
	}
	sockets, err := netns.OnHost()
	if err != nil {
		return nil, err
	}
	t.network, err = egress.Open(sockets, t.rules.Pins)
	return t.network, err
}

func (t *noNamespaces) configureBroker(config *broker.Config) {
	t.view.Supervisor = t.sandbox.PID()
	t.view.Memory = t.spec.Policy.Limits.Memory
	config.Tier = t.view
	config.Guard = guard.New(t.rules, func() {})
	config.Guard.Unmounted()
	config.Connects = true
	config.Widen = t.widenRules
}

func (t *noNamespaces) closeNetwork() { t.network.Close() }

// supervisorLost stops serving the run's processes, which no namespace ends here.
func (t *noNamespaces) supervisorLost() { t.broker.Abandon() }

func (t *noNamespaces) close() error {
	if t.runTemp == "" || t.spec.Lasting != nil {
		return nil
	}
	return statedir.Remove(t.runTemp)
}
