package access

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/policy/presets"
)

// A Need is the access that one denied call lacked.
type Need struct {
	Op cordon.Op
	// Path is HOST:PORT for a connection, and a rule for a request.
	Path string
	// Folder is set when the name is unlikely to be the only one needed, such as
	// a lock file's.
	Folder bool
	// Passing is set when the name will not come up again, so only its directory is of use.
	Passing bool
}

// crowd is how many names in one directory are proposed as the directory instead,
// since nobody reviews a longer list.
const crowd = 16

// Grantable reports whether an approval may add this access.
func (r *Rules) Grantable(op cordon.Op, path string) bool {
	if op == cordon.OpConnect {
		return r.hostCeiling.Admits(path)
	}
	if op == cordon.OpRequest {
		return r.hostCeiling.AdmitsRequests(path)
	}
	if op == cordon.OpEnv {
		return mayGrantVariable(path, r.ceiling.Env)
	}
	v := r.At(path)
	if r.aboveHome(path) || path == TempDir {
		return false
	}
	if v.Rule == cordon.RuleSealed || v.Rule == cordon.RuleDevice {
		return false
	}
	switch op {
	case cordon.OpRead:
		return paths.WithinAny(path, r.ceiling.Read)
	case cordon.OpSocket:
		return paths.WithinAny(path, r.ceiling.Sockets)
	case cordon.OpWrite:
		if v.final || paths.Within(path, "/sys") {
			return false
		}
		return slices.ContainsFunc(r.ceiling.Write, func(limit string) bool {
			return paths.Within(path, limit) && v.writableUnder(limit)
		})
	}
	return false
}

// writableUnder is false for a place that is hidden by name, unless the ceiling's limit lies in that place.
func (v Verdict) writableUnder(limit string) bool {
	return v.hiddenBy == "" || v.byMode || paths.Within(limit, v.hiddenBy)
}

// Propose returns the smallest grant under the ceiling that meets the needs,
// or nil.
func (r *Rules) Propose(needs []Need) *cordon.Grant {
	siblings := map[Need]int{}
	for _, need := range needs {
		siblings[Need{Op: need.Op, Path: paths.Parent(need.Path)}]++
	}
	wanted := map[cordon.Op][]string{}
	for _, need := range needs {
		path, folder := need.Path, paths.Parent(need.Path)
		if !r.Grantable(need.Op, path) {
			continue
		}
		wantsFolder := need.Folder || need.Passing || siblings[Need{Op: need.Op, Path: folder}] > crowd
		wantsFolder = wantsFolder || r.namesHaveFailed(need)
		if wantsFolder && r.widensTo(need, folder) {
			path = folder
		} else if need.Passing {
			continue
		}
		wanted[need.Op] = append(wanted[need.Op], path)
	}
	grant := cordon.Grant{}.Plus(cordon.Grant{
		Read:     wanted[cordon.OpRead],
		Write:    wanted[cordon.OpWrite],
		Hosts:    wanted[cordon.OpConnect],
		Sockets:  wanted[cordon.OpSocket],
		Requests: wanted[cordon.OpRequest],
	})
	writes, reads := slices.Clone(grant.Write), slices.Clone(grant.Read)
	grant.Write = slices.DeleteFunc(grant.Write, func(path string) bool { return r.covered(path, writes) })
	grant.Read = slices.DeleteFunc(grant.Read, func(path string) bool {
		return r.covered(path, reads) || r.covered(path, writes) || slices.Contains(writes, path)
	})
	if grant.Empty() {
		return nil
	}
	return &grant
}

// namesHaveFailed reports whether files beside a needed one have been granted one by one, to no end:
// a name like it was never made, as it was for one use, or there are two files already.
func (r *Rules) namesHaveFailed(need Need) bool {
	if need.Op != cordon.OpWrite {
		return false
	}
	files := 0
	for _, node := range r.Nodes {
		if !node.Granted || paths.Parent(node.Path) != paths.Parent(need.Path) || paths.IsDir(node.Path) {
			continue
		}
		if !paths.Absent(node.Path) {
			files++
		} else if fromOnePattern(filepath.Base(node.Path), filepath.Base(need.Path)) {
			return true
		}
	}
	return files >= 2
}

// fromOnePattern reports whether two names differ only in their numbers, or in a part long enough to be random.
func fromOnePattern(a, b string) bool {
	const randomLetters = 5
	withoutNumbers := func(name string) string { return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "") }
	if withoutNumbers(a) == withoutNumbers(b) {
		return true
	}
	if len(a) != len(b) {
		return false
	}
	differing := 0
	for i := range len(a) {
		if a[i] != b[i] {
			differing++
		}
	}
	return differing >= randomLetters
}

// ProposeAhead is Propose for calls that are waiting, whose like will follow one
// by one. It names a file's directory, unless the policy has other plans for
// something in it.
func (r *Rules) ProposeAhead(needs []Need) *cordon.Grant {
	needs = slices.Clone(needs)
	for i, need := range needs {
		needs[i].Folder = need.Folder || r.isFileInPlainFolder(need)
	}
	return r.Propose(needs)
}

func (r *Rules) isFileInPlainFolder(need Need) bool {
	if !need.Op.OnPath() || paths.IsDir(need.Path) {
		return false
	}
	return !slices.ContainsFunc(r.Below(paths.Parent(need.Path)), func(n Node) bool {
		return n.Rule != cordon.RuleProtected && !n.Granted
	})
}

// ByOp returns the lists of a grant.
func ByOp(grant cordon.Grant) map[cordon.Op][]string {
	return map[cordon.Op][]string{
		cordon.OpRead:    grant.Read,
		cordon.OpWrite:   grant.Write,
		cordon.OpConnect: grant.Hosts,
		cordon.OpRequest: grant.Requests,
		cordon.OpSocket:  grant.Sockets,
		cordon.OpEnv:     grant.Env,
	}
}

// WriteCeiling returns the places in which an approval can allow writing.
func (r *Rules) WriteCeiling() []string { return r.ceiling.Write }

// sharedFolders, below home, hold the settings and start-up files of many programs.
var sharedFolders = []string{
	"/.config", "/.local", "/.local/share", "/.local/state", "/AppData", "/AppData/Local", "/AppData/Roaming",
}

// HoldsManyPrograms reports whether dir has the settings or caches of many programs, which trust them outside.
func (r *Rules) HoldsManyPrograms(dir string) bool {
	return dir == r.cacheFolder || slices.Contains(sharedFolders, strings.TrimPrefix(dir, r.Home))
}

// widensTo is false for a directory at the top of the file system or shared by many
// programs, and for anything that is hidden or protected by name.
func (r *Rules) widensTo(need Need, folder string) bool {
	if need.Op == cordon.OpSocket || !need.Op.OnPath() {
		return false
	}
	v := r.At(need.Path)
	// A program that writes in its private directory needs more than one name there.
	writesOwnDirectory := v.byMode && need.Op == cordon.OpWrite
	protected := v.Rule == cordon.RuleProtected || gitrepo.Obeys(need.Path)
	switch {
	case v.hiddenBy != "" && !writesOwnDirectory, r.holdsPrivate(folder):
		return false
	case strings.Count(folder, "/") <= 1, r.HoldsManyPrograms(folder):
		return false
	case r.Root(need.Path) != r.Root(folder):
		return false
	case protected && !need.Passing, v.WritesHost():
		return false
	}
	return r.Grantable(need.Op, folder)
}

// covered reports whether a grant of one of the directories opens path too.
func (r *Rules) covered(path string, by []string) bool {
	return slices.ContainsFunc(by, func(dir string) bool {
		if dir == path || !paths.Within(path, dir) {
			return false
		}
		return r.Root(path) == r.Root(dir) && !r.At(path).WritesHost()
	})
}

// Admit refuses a grant that exceeds the ceiling, or whose paths no longer mean
// what they meant when it was proposed.
func (r *Rules) Admit(grant cordon.Grant) error {
	for op, list := range ByOp(grant) {
		for _, target := range list {
			if err := r.admit(op, target); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Rules) admit(op cordon.Op, target string) error {
	const hint = "see [ceiling] in `cordon policy`"
	if op == cordon.OpConnect {
		if !r.Grantable(op, target) {
			return cordon.GatePolicy.Refuse(hint, "connecting to %s is above the ceiling", target)
		}
		return nil
	}
	if op == cordon.OpRequest {
		if !r.Grantable(op, target) {
			return cordon.GatePolicy.Refuse(hint, "the request %s is above the ceiling", target)
		}
		return nil
	}
	if op == cordon.OpEnv {
		if !r.Grantable(op, target) {
			return cordon.GatePolicy.Refuse(hint, "passing the variable %s is above the ceiling", target)
		}
		return nil
	}
	resolved, links, err := new(paths.Resolver).Resolve(target)
	// A symlink that the command could not even see is not one that it made.
	visible := func(link paths.Link) bool { return r.At(link.Path).ShowsHost() }
	mayFollow := op == cordon.OpRead && !slices.ContainsFunc(links, visible)
	if err != nil || resolved != target && !mayFollow {
		return refuseNewLink(target)
	}
	if !r.Grantable(op, resolved) {
		return cordon.GatePolicy.Refuse(hint, "%s access to %s is above the ceiling", op, resolved)
	}
	return nil
}

// Lifted names, for each path and host of a grant, the rule that it is an exception to.
func (r *Rules) Lifted(grant cordon.Grant) map[string]cordon.Rule {
	lifted := map[string]cordon.Rule{}
	for _, path := range slices.Concat(grant.Read, grant.Write) {
		lifted[path] = r.liftedAt(path)
	}
	for _, path := range grant.Sockets {
		lifted[path] = cordon.RuleHostSocket
	}
	for _, request := range grant.Requests {
		lifted[request] = cordon.RuleRequest
	}
	for _, name := range grant.Env {
		lifted[name] = cordon.RuleWithheld
	}
	for _, host := range grant.Hosts {
		lifted[host] = cordon.RuleNetwork
		if to, _ := hosts.ParseTarget(host); to.Addr.IsValid() && hosts.ClassOf(to.Addr) != hosts.Public {
			lifted[host] = cordon.RulePrivateAddress
		}
	}
	return lifted
}

// StillLifting leaves out of a grant what was hidden or protected after a person saw what it lifts.
func (r *Rules) StillLifting(grant cordon.Grant, lifted map[string]cordon.Rule) cordon.Grant {
	closed := func(path string) bool {
		now := r.liftedAt(path)
		return (now == cordon.RuleHidden || now == cordon.RuleProtected) && now != lifted[path]
	}
	grant.Read = slices.DeleteFunc(slices.Clone(grant.Read), closed)
	grant.Write = slices.DeleteFunc(slices.Clone(grant.Write), closed)
	return grant
}

func (r *Rules) liftedAt(path string) cordon.Rule {
	switch v := r.At(path); {
	case v.InHiddenPlace() || r.holdsPrivate(path):
		return cordon.RuleHidden
	case path == r.Workspace && v.WritesHost():
		return cordon.RuleOutside // only its name is closed, by the directory above
	case v.WritesHost() && !r.Opened(path) || gitrepo.Obeys(path):
		return cordon.RuleProtected // in another repository
	default:
		return cmp.Or(v.Rule, cordon.RuleOutside)
	}
}

// OpensHidden reports whether the policy lets a command into a hidden place that may hold secrets.
func (r *Rules) OpensHidden() bool {
	return slices.ContainsFunc(r.Nodes, func(n Node) bool {
		if !n.Read || !n.InHiddenPlace() {
			return false
		}
		return !r.SocketAllowed(n.Path) && !presets.Public(n.Path)
	})
}
