package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/observer"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// bareMissing is what the tier without namespaces always lacks.
var bareMissing = []cordon.Guarantee{cordon.GuaranteePrivateTemp, cordon.GuaranteeProtectedMounts, cordon.GuaranteePrivateLoopback, cordon.GuaranteePrivateProcesses, cordon.GuaranteeHostCaches}

// planBare is plan for that tier. It compiles the rules anew, for the host's own view of the files.
func (c *cell) planBare() (plan initproc.Plan, err error) {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && (scope[0] == '3' || scope[0] == '2' && os.Geteuid() != 0) {
		return plan, refuse(cordon.GatePolicy, hostcheck.NamespaceHint(), "this host allows no namespaces, and its kernel.yama.ptrace_scope keeps Cordon from acting for a command")
	}
	if err := c.compileBare(); err != nil {
		return plan, err
	}
	resolver, err := c.resolverSteps()
	if err != nil {
		return plan, fmt.Errorf("write the sandbox's resolver settings: %w", err)
	}
	c.bare.StandIns = map[string]string{}
	for _, step := range resolver {
		c.bare.StandIns[paths.Canonical(step.Target)] = step.Source
	}
	devices := append(slices.Clone(mounts.HarmlessDevices), paths.Canonical("/dev/ptmx"))
	read := slices.Concat(c.bare.Read, devices)
	if !c.bare.OwnProcesses {
		read = append(read, "/proc")
	}
	plan = initproc.Plan{
		Landlock: landlock.Rules{
			ABI:   min(c.abi, landlock.SocketABI-1),
			Write: slices.Concat(c.bare.Write, devices),
			Read:  read,
		},
		Listen: true, Mounts: mounts.Plan{Superuser: os.Geteuid() == 0},
	}
	c.missing, c.scope = slices.Clone(bareMissing), max(c.wantedScope(), observer.Writes)
	if len(c.policy.Files.Copies) > 0 {
		c.missing = append(c.missing, cordon.GuaranteeCopyMounts)
	}
	signals := c.abi < landlock.ScopeABI
	rules := slices.Concat(seccomp.Baseline(), seccomp.NoUnixDatagrams(), seccomp.Bare())
	if signals {
		rules = append(rules, seccomp.NoSignalsByFile()...)
	}
	// Whatever is to be reported, the observer opens what Landlock has no rule for,
	// and closes a hidden name that is not there yet.
	opens := observer.Reads
	if c.asks() || c.bare.OwnProcesses || slices.ContainsFunc(c.rules.Nodes, func(n access.Node) bool {
		open := paths.WithinAny(n.Path, c.bare.Read)
		return n.Write && (!open || !paths.IsDir(n.Path)) || !n.Read && open
	}) {
		opens = observer.Walks
	}
	plan.Filter = seccomp.Compile(slices.Concat(rules, observer.BareFilter(signals), observer.Filter(max(opens, c.scope))))
	return plan, nil
}

func (c *cell) compileBare() (err error) {
	moves := filetree.Moves(c.rules.Copies)
	c.cmd.Dir, c.cmd.Args, c.cmd.Env = moves.Path(c.cmd.Dir), slices.Clone(c.cmd.Args), slices.Clone(c.cmd.Env)
	for i, arg := range c.cmd.Args {
		c.cmd.Args[i] = moves.Path(arg)
	}
	for i, entry := range c.cmd.Env {
		name, value, _ := strings.Cut(entry, "=")
		c.cmd.Env[i] = name + "=" + moves.Path(value)
	}
	mounted := c.rules
	compile := func(own ...string) (err error) {
		if c.rules, err = mounted.Unmounted(own...); err == nil {
			c.bare.Read, c.bare.Write = c.rules.Reach()
		}
		return err
	}
	if err := compile(c.temp.Temp); err != nil || slices.Contains(c.bare.Write, access.TempDir) {
		return err
	}
	// With something closed in /tmp, a program that is built there could not be run.
	if c.ownTemp, err = os.MkdirTemp(access.TempDir, "cordon-"); errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return compile(c.temp.Temp, c.ownTemp)
}

// withHostModules lets Go copy what the host's module cache holds, as it can be laid out like a proxy.
func (c *cell) withHostModules(env []string) []string {
	for _, cache := range c.rules.Caches {
		if download := cache.Dir + "/cache/download"; cache.Name == "go-mod" && c.rules.At(download).Read && paths.IsDir(download) && !strings.ContainsAny(download, ",| %#?") {
			// With hosts allowed, Go's own setting must stay in force unless the variable overrides that anyway.
			if proxies := environ.Get(env, "GOPROXY"); proxies != "" || len(c.rules.Hosts) == 0 {
				return environ.Set(env, "GOPROXY", "file://"+download+","+cmp.Or(proxies, "direct"))
			}
		}
	}
	return env
}

// widenBare is [observer.Config.Widen]. The observer then acts for the command there.
func (c *cell) widenBare(grant cordon.Grant) (*access.Rules, error) {
	wider, err := c.rules.WithInPlace(grant)
	if err == nil {
		c.rules = wider
	}
	return wider, err
}
