package access

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/binaries"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// TempDir is where a command finds its private temp directory.
const TempDir = "/tmp"

// systemFolders are readable whatever the read scope is.
var systemFolders = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/sys",
}

type compiler struct {
	rules    *Rules
	resolver paths.Resolver
	marks    map[string]mark
	followed []paths.Link    // on the way to what the policy opens
	scratch  bool            // the workspace is one of Cordon's own
	past     bool            // the run is over
	examined map[string]bool // the settings files that were searched for secrets
	err      error
}

// Compile resolves a policy for a command with the environment env. The error
// is a [*cordon.Refusal].
func Compile(policy cordon.Policy, env []string) (*Rules, error) {
	return new(compiler).compile(policy, env, nil, func() {})
}

// CompilePast is Compile for a run that is over, whose workspace may be gone. No command may run under its rules.
func CompilePast(policy cordon.Policy) (*Rules, error) {
	return (&compiler{past: true}).compile(policy, nil, nil, func() {})
}

func (c *compiler) compile(policy cordon.Policy, env []string, mounter CacheMounter, adjust func()) (*Rules, error) {
	if err := Validate(policy); err != nil {
		return nil, err
	}
	caller := account.Of(policy.Host)
	homes := caller.Homes()
	c.rules = &Rules{Account: caller, Home: homes[0], homes: homes, masks: map[string]maskedFile{}}
	c.marks = make(map[string]mark, 2*len(policy.Files.Hide)+len(policy.Files.Protect))
	c.examined = map[string]bool{}
	c.rules.resolver = &c.resolver
	if err := c.workspace(policy); err != nil {
		return nil, err
	}
	c.builtIn(policy)
	c.listed(policy)
	c.rules.worktrees = c.openWorktrees(policy)
	top := Verdict{Rule: cordon.RuleUnlisted}
	if policy.Files.ReadScope == cordon.ReadAll {
		top = Verdict{Read: true, Rule: cordon.RuleOutside}
	}
	c.toolCaches(env, top, mounter)
	if mounter != nil && c.err == nil {
		c.err = mounter.Expect(c.rules.Workspace, c.rules.Home, c.likelyCaches(top))
	}
	c.hideSecrets(policy)
	c.maskListed(policy.Files.Mask)
	for _, worktree := range c.rules.worktrees {
		c.maskListed(within(worktree, policy.Files.Mask))
	}
	c.readSearchPath()
	adjust()
	if c.err != nil {
		return nil, c.err
	}
	c.settle(top)
	c.alias(policy)
	c.setCeiling(policy.Ceiling)
	c.rules.followed = c.followed
	if err := c.check(); err != nil {
		return nil, err
	}
	return c.rules, nil
}

// settle works out the nodes. Which programs' names to protect depends on what turns out to be writable.
func (c *compiler) settle(top Verdict) {
	c.rules.settle(c.marks, top)
	marked := c.protectPrograms()
	if marked {
		c.rules.settle(c.marks, top)
	}
}

// workspace marks the workspace and its repository.
func (c *compiler) workspace(policy cordon.Policy) error {
	r := c.rules
	r.Workspace = Workspace(policy)
	isGone := c.past && paths.Absent(r.Workspace)
	if err := r.checkWorkspace(); err != nil && !isGone {
		return err
	}
	work := markReadOnly
	if policy.Mode == cordon.ModeWorkspaceWrite {
		work = markWorkspace
	}
	c.marks[r.Workspace] |= work
	if keptByCordon(r.Workspace, policy.Files.Seal) {
		c.marks[r.Workspace] |= markScratch
		c.scratch = true
		return nil // no repository around it is its own
	}
	r.Repo = gitrepo.Find(r.Workspace, r.Home)
	if r.Repo == nil {
		return nil
	}
	if paths.Within(r.Workspace, r.Repo.Common+"/hooks") {
		return cordon.GatePolicy.Refuse(workspaceHint, "the workspace %s is git's hooks folder", r.Workspace)
	}
	if !paths.Within(r.Repo.Common, r.Workspace) {
		c.marks[r.Repo.Common] |= work
	}
	for _, path := range r.Repo.Obeyed(r.Account) {
		c.restrictTree(path, markObeyed)
	}
	return nil
}

const workspaceHint = "change to a project folder, or name one with --workspace"

// checkWorkspace refuses a place that is too wide or too special to be a workspace.
func (r *Rules) checkWorkspace() error {
	var fault string
	switch dir := r.Workspace; {
	case !paths.Local(dir):
		fault = "is not on a drive of this machine"
	case !paths.IsDir(dir):
		fault = "is not a folder"
	case paths.Rooted(dir) != dir && paths.Parent(dir) == "/":
		fault = "is a whole drive"
	case r.aboveHome(dir):
		fault = "is the home folder or above it"
	case kernelFolder(dir) && !strings.HasPrefix(dir, "/dev/shm/"):
		fault = "is one of the kernel's folders"
	default:
		return nil
	}
	return cordon.GatePolicy.Refuse(workspaceHint, "the workspace %s %s", r.Workspace, fault)
}

// keptByCordon reports whether a workspace is one that Cordon has made in a sealed state directory.
func keptByCordon(workspace string, sealed []string) bool {
	return slices.ContainsFunc(sealed, func(state string) bool {
		state = paths.Canonical(state)
		return paths.IsScratchWorkspace(state, workspace) || paths.IsServedWorkspace(state, workspace)
	})
}

// Workspace returns a policy's workspace as an absolute path with no symlinks.
func Workspace(policy cordon.Policy) string {
	if policy.Workspace == "~" || strings.HasPrefix(filepath.ToSlash(policy.Workspace), "~/") {
		return paths.Canonical(account.Of(policy.Host).Home() + policy.Workspace[1:])
	}
	return paths.Canonical(policy.Workspace)
}

func kernelFolder(path string) bool { return paths.WithinAny(path, []string{"/proc", "/sys", "/dev"}) }

// builtIn marks what every policy has.
func (c *compiler) builtIn(policy cordon.Policy) {
	r := c.rules
	c.marks[c.resolve(TempDir)] |= markTemp
	c.marks["/dev"] |= markDevices
	c.marks["/proc"] |= markDevices
	c.marks["/dev/shm"] |= markTemp
	if policy.Files.ReadScope != cordon.ReadAll {
		for _, dir := range systemFolders {
			resolved, links, _ := c.resolver.Resolve(dir)
			c.marks[resolved] |= markSystem
			r.Links = append(r.Links, links...)
		}
	}
	// Cordon's own state, settings and binaries.
	c.restrict(r.Account.UsualStateDir(), markSeal)
	c.restrict(r.Account.ConfigDir()+"/cordon", markLock)
	for _, path := range append(binaries.Own(), binaries.PythonPackage()...) {
		c.restrict(path, markLock)
	}
	for _, path := range binaries.NPMPackage() {
		c.restrict(path, markLock)
		c.marks[paths.Join(c.resolve(paths.Parent(path)), filepath.Base(path))] |= markLock // also if it is a symlink
	}
}

// listed marks what the policy lists.
func (c *compiler) listed(policy cordon.Policy) {
	r := c.rules
	c.grant(Opened(policy))
	c.listRequestsAndSecrets(policy.Network)
	// Validate has read these.
	r.Pins, _ = hosts.ParsePins(policy.Network.Resolve...)
	r.hostCeiling, _ = hosts.Parse(policy.Ceiling.Hosts...)
	for _, pattern := range policy.Files.Hide {
		c.restrictMoved(pattern, markHide)
	}
	for _, pattern := range policy.Files.Protect {
		c.restrictMoved(pattern, markProtect)
	}
	for _, path := range policy.Files.Seal {
		c.restrict(c.expand(path), markSeal)
	}
	r.noise, r.Copies = policy.Ignore, map[string]string{}
	for _, standIn := range policy.Files.Copies {
		c.marks[standIn.Path] |= markCopy
		r.Copies[standIn.Path] = standIn.Source
	}
}

func (c *compiler) grant(grant cordon.Grant) {
	r := c.rules
	for _, path := range grant.Read {
		c.marks[c.open(path)] |= markRead
	}
	for _, path := range grant.Write {
		c.marks[c.open(path)] |= markWrite
	}
	for _, path := range grant.Sockets {
		socket := c.open(path)
		r.Sockets = append(r.Sockets, socket)
		c.marks[socket] |= markRead
	}
	allowed, err := hosts.ParseAllowed(grant.Hosts...)
	r.Hosts = append(r.Hosts, allowed...)
	r.requests.open = slices.Concat(r.requests.open, allowed)
	if err != nil {
		c.err = cordon.GatePolicy.Refuse(hosts.Hint, "%v", err)
	}
	c.grantRequests(grant.Requests)
}

// With returns the rules with a grant added. The rest stays as it was resolved
// before the command could change anything.
func (r *Rules) With(grant cordon.Grant) (*Rules, error) {
	if err := r.Admit(grant); err != nil {
		return nil, err
	}
	wider := *r
	wider.Links = slices.Clip(r.Links)
	wider.Sockets = slices.Clip(r.Sockets)
	wider.Hosts = slices.Clip(r.Hosts)
	c := compiler{rules: &wider, marks: maps.Clone(r.marks)}
	c.grant(grant)
	c.settle(r.top)
	// A path may have become a symlink between Admit's look and this one.
	for _, link := range c.followed {
		if r.At(link.Path).ShowsHost() {
			return nil, refuseNewLink(link.Path)
		}
	}
	return &wider, cmp.Or(c.err, c.check())
}

// Takes reports whether [Rules.With] would add the grant.
func (r *Rules) Takes(grant cordon.Grant) bool {
	_, err := r.With(grant)
	return err == nil
}

func (c *compiler) expand(path string) string {
	return paths.Expand(path, c.rules.Home, c.rules.Workspace)
}

func (c *compiler) resolve(path string) string {
	resolved, _, err := c.resolver.Resolve(path)
	if err != nil {
		return path
	}
	return resolved
}

func (c *compiler) setCeiling(asked cordon.Grant) {
	c.rules.askedCeiling = asked
	c.rules.ceiling = cordon.Grant{
		Read:    c.ceiling(asked.Read),
		Write:   c.ceiling(asked.Write),
		Sockets: c.ceiling(asked.Sockets),
		Env:     asked.Env,
	}
}

// ceiling leaves out a path that a command could have pointed somewhere else.
func (c *compiler) ceiling(list []string) (limits []string) {
	for _, path := range list {
		resolved, links, err := c.resolver.Resolve(c.expand(path))
		if err == nil && !slices.ContainsFunc(links, c.planted) {
			limits = append(limits, resolved)
		}
	}
	return limits
}

// planted reports whether a command could have made a symlink.
func (c *compiler) planted(link paths.Link) bool {
	return paths.Within(link.Path, c.rules.Workspace) || c.rules.At(paths.Parent(link.Path)).WritesHost()
}

// open resolves a path to which the policy gives access.
func (c *compiler) open(path string) string {
	resolved, links, err := c.resolver.Resolve(c.expand(path))
	switch {
	case err != nil:
		c.err = cordon.GatePolicy.Refuse("remove the loop, or the path from the policy", "%v", err)
	case paths.Within(resolved, "/proc") || resolved == "/dev":
		c.err = cordon.GatePolicy.Refuse("a command has its own /proc and /dev; name a single device instead",
			"%s cannot be allowed", resolved)
	}
	c.followed = append(c.followed, links...)
	c.rules.Links = append(c.rules.Links, links...)
	return resolved
}
