package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/paths"
)

// A Need is the access that one denied call lacked.
type Need struct {
	Op   cordon.Op
	Path string
	// Folder is set when the name is unlikely to be the only one needed, such as
	// a lock file's.
	Folder bool
	// Passing is set when the name will not come up again, so only its folder is of use.
	Passing bool
}

// crowd is how many names in one folder are proposed as the folder instead,
// since nobody reviews a longer list.
const crowd = 16

// Grantable reports whether an approval may add this access.
func (r *Rules) Grantable(op cordon.Op, path string) bool {
	v := r.At(path)
	if r.aboveHome(path) || path == TempDir || v.Rule == RuleSealed || v.Rule == RuleDevice {
		return false
	}
	switch op {
	case cordon.OpRead:
		return paths.WithinAny(path, r.ceiling.Read)
	case cordon.OpSocket:
		return paths.WithinAny(path, r.ceiling.Sockets)
	case cordon.OpWrite:
		return !v.final && !paths.Within(path, "/sys") && slices.ContainsFunc(r.ceiling.Write, func(limit string) bool {
			return paths.Within(path, limit) && (v.hiddenBy == "" || paths.Within(limit, v.hiddenBy))
		})
	}
	return false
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
		if (need.Folder || need.Passing || siblings[Need{Op: need.Op, Path: folder}] > crowd) && r.widensTo(need, folder) {
			path = folder
		} else if need.Passing {
			continue
		}
		wanted[need.Op] = append(wanted[need.Op], path)
	}
	grant := cordon.Grant{}.Plus(cordon.Grant{Read: wanted[cordon.OpRead], Write: wanted[cordon.OpWrite], Sockets: wanted[cordon.OpSocket]})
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

// sharedFolders, below home, hold the settings and start-up files of many programs.
var sharedFolders = []string{"/.config", "/.local", "/.local/share", "/.local/state"}

// widensTo is false for a folder at the top of the file system or shared by many
// programs, and for anything that is hidden or protected by name.
func (r *Rules) widensTo(need Need, folder string) bool {
	v := r.At(need.Path)
	return need.Op != cordon.OpSocket && strings.Count(folder, "/") > 1 && r.Root(need.Path) == r.Root(folder) &&
		!slices.Contains(sharedFolders, strings.TrimPrefix(folder, r.Home)) &&
		v.hiddenBy == "" && (v.Rule != RuleProtected || need.Passing) && !v.WritesHost() && r.Grantable(need.Op, folder)
}

func (r *Rules) covered(path string, by []string) bool {
	return slices.ContainsFunc(by, func(dir string) bool {
		return dir != path && paths.Within(path, dir) && r.Root(path) == r.Root(dir) && !r.At(path).WritesHost()
	})
}

// Admit refuses a grant that exceeds the ceiling, or whose paths no longer mean
// what they meant when it was proposed.
func (r *Rules) Admit(grant cordon.Grant) error {
	if len(grant.Hosts) > 0 {
		return refuse("run the command again", "hosts cannot be granted")
	}
	for op, list := range map[cordon.Op][]string{cordon.OpRead: grant.Read, cordon.OpWrite: grant.Write, cordon.OpSocket: grant.Sockets} {
		for _, path := range list {
			resolved, links, err := new(paths.Resolver).Resolve(path)
			// A link that the command could not even see is not one that it made.
			unseen := op == cordon.OpRead && !slices.ContainsFunc(links, func(link paths.Link) bool { return r.At(link.Path).ShowsHost() })
			if err != nil || resolved != path && !unseen {
				return refuse("run the command again to see what it needs now", "%s has become a link", path)
			}
			if !r.Grantable(op, resolved) {
				return refuse("see [ceiling] in `cordon policy`", "%s access to %s is above the ceiling", op, resolved)
			}
		}
	}
	return nil
}

// Lifted names the rule that a grant for path is an exception to.
func (r *Rules) Lifted(path string) string {
	switch v := r.At(path); {
	case v.InHiddenPlace():
		return RuleHidden
	case v.WritesHost() && !r.Opened(path):
		return RuleProtected // in a nested repository
	default:
		return cmp.Or(v.Rule, RuleOutside)
	}
}

// OpensHidden reports whether the policy lets a command into a hidden place.
func (r *Rules) OpensHidden() bool {
	return slices.ContainsFunc(r.Nodes, func(n Node) bool { return n.Read && n.InHiddenPlace() && !r.SocketAllowed(n.Path) })
}

// Widen returns the policy with the grant added.
func Widen(policy cordon.Policy, grant cordon.Grant) cordon.Policy {
	policy.Files.Read = slices.Concat(policy.Files.Read, grant.Read)
	policy.Files.Write = slices.Concat(policy.Files.Write, grant.Write)
	policy.Network.Hosts = slices.Concat(policy.Network.Hosts, grant.Hosts)
	policy.Network.Sockets = slices.Concat(policy.Network.Sockets, grant.Sockets)
	return policy
}
