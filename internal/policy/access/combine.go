package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// Opened returns the places and hosts that a policy lists as open.
func Opened(p cordon.Policy) cordon.Grant {
	return cordon.Grant{Read: p.Files.Read, Write: p.Files.Write, Hosts: p.Network.Hosts, Sockets: p.Network.Sockets}
}

// Widen returns the policy with the grant added.
func Widen(policy cordon.Policy, grant cordon.Grant) cordon.Policy {
	policy.Files.Read = slices.Concat(policy.Files.Read, grant.Read)
	policy.Files.Write = slices.Concat(policy.Files.Write, grant.Write)
	policy.Network.Hosts = slices.Concat(policy.Network.Hosts, grant.Hosts)
	policy.Network.Sockets = slices.Concat(policy.Network.Sockets, grant.Sockets)
	return policy
}

// Move returns the policy for another workspace. Its relative paths keep their
// meaning, and what it protects is protected in both.
func Move(p cordon.Policy, workspace string) cordon.Policy {
	anchored := func(list []string, base string) []string {
		list = slices.Clone(list)
		for i, path := range list {
			if !strings.HasPrefix(path, "~") {
				list[i] = paths.Expand(path, "", base)
			}
		}
		return list
	}
	for _, list := range []*[]string{&p.Files.Read, &p.Files.Write, &p.Files.Seal, &p.Network.Sockets, &p.Ceiling.Read, &p.Ceiling.Write, &p.Ceiling.Sockets} {
		*list = anchored(*list, p.Workspace)
	}
	p.Files.Hide = anchored(p.Files.Hide, paths.QuoteGlob(p.Workspace))
	for _, path := range secretsLeftBehind(p, workspace) {
		p.Files.Hide = append(p.Files.Hide, paths.QuoteGlob(path))
	}
	p.Files.Protect = union(p.Files.Protect, anchored(p.Files.Protect, paths.QuoteGlob(p.Workspace)))
	// It was visible as the workspace, and would now lie behind the private temp folder.
	if p.Workspace != TempDir && paths.Within(p.Workspace, TempDir) && p.Files.ReadScope == cordon.ReadAll && !slices.ContainsFunc(p.Files.Hide, func(pattern string) bool { return Closes(p.Workspace, pattern, p.Workspace) }) {
		p.Files.Read = append(p.Files.Read, p.Workspace)
	}
	p.Workspace = workspace
	return p
}

// CheckMove refuses a policy that opens a path by way of a link in its
// workspace. Once the policy is moved, nothing shows that a command could have made it.
func CheckMove(p cordon.Policy) error {
	if paths.Within(paths.Home(), p.Workspace) {
		return nil // never a workspace
	}
	for _, path := range slices.Concat(p.Files.Read, p.Files.Write, p.Network.Sockets, p.Ceiling.Read, p.Ceiling.Write, p.Ceiling.Sockets) {
		_, links, _ := new(paths.Resolver).Resolve(paths.Expand(path, paths.Home(), p.Workspace))
		for _, link := range links {
			if paths.Within(link.Path, p.Workspace) {
				return refusePlanted(link)
			}
		}
	}
	return nil
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

func resolveIn(p cordon.Policy, path string) string {
	return paths.Canonical(paths.Expand(path, paths.Home(), p.Workspace))
}

// Tighten returns an earlier policy with the restrictions and the ceiling of
// the present one, and names what it loses by that.
func Tighten(earlier, now cordon.Policy) (p cordon.Policy, lost []string) {
	p = earlier
	p.AcceptUnconfined = now.AcceptUnconfined
	takeBack := func(patterns, had []string, lists ...*[]string) []string {
		for _, pattern := range patterns {
			for _, list := range lists {
				*list = slices.DeleteFunc(slices.Clone(*list), func(path string) bool {
					closed := !slices.Contains(had, pattern) && Closes(p.Workspace, pattern, path)
					if closed {
						lost = append(lost, path)
					}
					return closed
				})
			}
		}
		return union(had, patterns)
	}
	p.Files.Hide = takeBack(now.Files.Hide, p.Files.Hide, &p.Files.Read, &p.Files.Write, &p.Network.Sockets)
	p.Files.Protect = takeBack(now.Files.Protect, p.Files.Protect, &p.Files.Write)
	p.Files.Seal, p.Ceiling = union(p.Files.Seal, now.Files.Seal), now.Ceiling
	p.RefuseMissing = p.RefuseMissing || now.RefuseMissing
	return p, lost
}

// Closes reports whether a pattern to hide or protect takes in a path.
func Closes(workspace, pattern, path string) bool {
	p := cordon.Policy{Workspace: workspace}
	path = resolveIn(p, path)
	return paths.Within(path, resolveIn(p, pattern)) || paths.Covers(paths.Expand(pattern, paths.QuoteGlob(paths.Home()), paths.QuoteGlob(workspace)), path)
}

// Intersect returns the present policy, narrowed towards one that is not
// trusted, and names what that one asks for in vain. It opens only with the
// present policy's own entries, since naming a path can lift a rule there.
func Intersect(foreign, now cordon.Policy) (p cordon.Policy, withheld []string) {
	p = now
	shared := func(what string, asked, offered []string, covers func(wide, narrow string) bool) []string {
		for _, entry := range asked {
			if !slices.ContainsFunc(offered, func(offer string) bool { return covers(offer, entry) }) {
				withheld = append(withheld, what+" "+entry)
			}
		}
		return slices.DeleteFunc(slices.Clone(offered), func(offer string) bool {
			return !slices.ContainsFunc(asked, func(entry string) bool { return covers(offer, entry) || covers(entry, offer) })
		})
	}
	holdsPath := func(wide, narrow string) bool {
		return paths.Within(paths.Expand(narrow, paths.Home(), p.Workspace), paths.Expand(wide, paths.Home(), p.Workspace))
	}
	p.Files.Read = shared("read", foreign.Files.Read, now.Files.Read, holdsPath)
	p.Files.Write = shared("write", foreign.Files.Write, now.Files.Write, holdsPath)
	p.Network.Sockets = shared("socket", foreign.Network.Sockets, now.Network.Sockets, holdsPath)
	p.Network.Hosts = shared("connect", foreign.Network.Hosts, now.Network.Hosts, func(wide, narrow string) bool {
		list, _ := hosts.Parse(wide)
		return list.Covers(narrow)
	})
	shared("resolve", foreign.Network.Resolve, now.Network.Resolve, strings.EqualFold)
	p.Files.Hide, p.Files.Protect = union(now.Files.Hide, foreign.Files.Hide), union(now.Files.Protect, foreign.Files.Protect)

	if foreign.Mode != cordon.ModeWorkspaceWrite {
		p.Mode = cordon.ModeReadOnly
	} else if now.Mode != cordon.ModeWorkspaceWrite {
		withheld = append(withheld, "mode workspace-write")
	}
	if foreign.Files.ReadScope != cordon.ReadAll {
		p.Files.ReadScope = cordon.ReadListed
	} else if now.Files.ReadScope != cordon.ReadAll {
		withheld = append(withheld, "read_scope all")
	}
	l, theirs := WithDefaults(now.Limits), foreign.Limits
	p.Limits = cordon.Limits{
		Timeout: lower(l.Timeout, theirs.Timeout), Grace: lower(l.Grace, theirs.Grace), Memory: lower(l.Memory, theirs.Memory),
		MaxProcs: lower(l.MaxProcs, theirs.MaxProcs), MaxOutput: cmp.Or(theirs.MaxOutput, l.MaxOutput), // it opens nothing
		MaxTotalOutput: lower(l.MaxTotalOutput, theirs.MaxTotalOutput),
	}
	return p, withheld
}

// lower takes zero for no limit.
func lower[T ~int | ~int64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
