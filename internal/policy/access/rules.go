// Package access turns a policy into a verdict for every path. Mounts, the
// observer, elevation and `cordon policy check` all ask it, so they agree.
package access

import (
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// Store says whose files a command finds at a path.
type Store uint8

// The stores.
const (
	Host    Store = iota
	Private       // the run's own, in place of the host's
	Cache         // the host's, with changes kept apart
)

// A Verdict is what a command may do at a path.
type Verdict struct {
	Read, Write bool
	Store       Store
	// Rule says why the host's file is not readable, or else why it is not writable.
	Rule cordon.Rule

	hiddenBy    string // the hidden place around the path, even if a rule has opened it
	protectedBy string // keeps a protected name inside another a node of its own
	byMode      bool   // that place is hidden only because it is private, which is a guess
	final       bool   // no rule further down widens it
	copied      bool   // in a [cordon.Copy]
}

// WritesHost reports whether a change at the path reaches the host's files.
func (v Verdict) WritesHost() bool { return v.Write && v.Store == Host }

// Locked reports whether no grant can open the path.
func (v Verdict) Locked() bool { return v.final }

// InHiddenPlace reports whether the path is hidden, or was until a rule opened it.
func (v Verdict) InHiddenPlace() bool { return v.hiddenBy != "" }

// HiddenByMode reports whether the path is hidden only because it is private.
func (v Verdict) HiddenByMode() bool { return v.byMode && !v.Read }

// ShowsHost reports whether the command finds the host's file at the path.
func (v Verdict) ShowsHost() bool { return v.Read && v.Store != Private }

// WriteRule names the rule that stops a write.
func (v Verdict) WriteRule() cordon.Rule {
	if v.Rule == cordon.RuleUnlisted || v.Rule == cordon.RuleHostTemp {
		return cordon.RuleOutside
	}
	return v.Rule
}

// A Node is a path at which the verdict changes.
type Node struct {
	Path string
	Verdict
	// Outer is the verdict for the directory around Path.
	Outer Verdict
	// Granted is true where the policy lists the path as writable.
	Granted bool
	// Obeyed is true where a tool outside would act on the file.
	Obeyed bool
}

// Guarded reports whether the node takes something away from a writable place.
func (n Node) Guarded() bool { return n.Outer.WritesHost() && !n.Write }

// Rules is a policy resolved against this host.
type Rules struct {
	Workspace string
	// Account is whom the command runs for, and Home what "~" stands for.
	Account account.Account
	Home    string
	// Repo is the workspace's repository, or nil.
	Repo *gitrepo.Repo
	// Nodes is sorted so that a directory comes before what is in it. The first is "/".
	Nodes []Node
	// Links lead to the listed places.
	Links   []paths.Link
	Sockets []string
	// Hosts has all that can be connected to, also those that take only some requests.
	Hosts  hosts.List
	Pins   hosts.Pins
	Caches []ToolCache
	// Copies has the source of each [cordon.Copy], by its path.
	Copies map[string]string

	homes        []string
	worktrees    []string
	records      map[string]string // where git has each worktree that was there from the start
	cacheFolder  string
	resolver     *paths.Resolver
	layers       []string
	byPath       map[string]*Node
	folded       map[string]*Node
	marks        map[string]mark
	top          Verdict
	ceiling      cordon.Grant
	hostCeiling  hosts.List
	requests     requestRules
	noise        []cordon.Noise
	masks        map[string]maskedFile
	searchPath   []string
	relativePath []relativeEntry
	// followed and askedCeiling are judged again when more becomes writable.
	followed     []paths.Link
	askedCeiling cordon.Grant
	// hidingLinks are the symlinks that the policy hides a place by, each with that place as its target.
	hidingLinks []paths.Link
	// keyLengths has the lengths, modulo 256, of the keys of byPath and folded. It spares most lookups.
	keyLengths [256]bool
}

// At returns the verdict for a clean, absolute path with no symlinks in it.
func (r *Rules) At(path string) Verdict {
	node := r.nearest(r.byPath, path)
	if node.WritesHost() && len(r.folded) > 0 {
		if twin := r.caseTwin(path, node); twin != nil {
			return twin.Verdict
		}
	}
	return node.Verdict
}

// caseTwin returns the guarded node below writable that path would name on a file
// system that ignores case, as .MCP.json names .mcp.json. It is nil if there is none.
func (r *Rules) caseTwin(path string, writable *Node) *Node {
	twin := r.nearest(r.folded, strings.ToLower(path))
	if twin == nil || !paths.Within(twin.Path, writable.Path) {
		return nil
	}
	if !twin.final && r.openedAs(path, twin) {
		return nil
	}
	return twin
}

// openedAs reports whether the policy opens this very spelling of a protected name.
func (r *Rules) openedAs(path string, twin *Node) bool {
	depth := strings.Count(twin.Path, "/")
	for ; strings.Count(path, "/") >= depth && path != "/"; path = paths.Parent(path) {
		if r.Opened(path) {
			return true
		}
	}
	return false
}

// FoundAbsent reports whether path, or a directory above it, was not there when the rules were compiled.
func (r *Rules) FoundAbsent(path string) bool {
	for ; path != "/"; path = paths.Parent(path) {
		if r.resolver.FoundAbsent(path) {
			return true
		}
	}
	return false
}

// FoundPresent reports whether path is known to have been there when the rules were compiled.
func (r *Rules) FoundPresent(path string) bool {
	return r.marks[path]&markPrivate != 0 || r.resolver.FoundPresent(path)
}

// Root returns the path of the node that decides for path.
func (r *Rules) Root(path string) string { return r.nearest(r.byPath, path).Path }

// OnHost returns where the host has what the command finds at path, which differs inside a copy.
func (r *Rules) OnHost(path string) string {
	if root := r.Root(path); r.Copies[root] != "" {
		return r.Copies[root] + path[len(root):]
	}
	return path
}

func (r *Rules) nearest(nodes map[string]*Node, path string) *Node {
	for path = paths.Key(path); path != "/"; path = paths.Parent(path) {
		if !r.keyLengths[uint8(len(path))] {
			continue
		}
		if node := nodes[path]; node != nil {
			return node
		}
	}
	return nodes["/"]
}

// Entry reports whether the policy lets the command create, replace and remove
// this name although the directory around it is not writable.
func (r *Rules) Entry(path string) bool {
	node := r.byPath[paths.Key(path)]
	return node != nil && node.Granted && !node.Outer.WritesHost()
}

// LeadsToEntry reports whether dir has to exist before an [Rules.Entry] can.
func (r *Rules) LeadsToEntry(dir string) bool {
	for _, node := range r.Nodes {
		if node.Path != dir && paths.Within(node.Path, dir) && r.Entry(node.Path) {
			return true
		}
	}
	return false
}

// Below returns the nodes that lie strictly below dir.
func (r *Rules) Below(dir string) []Node {
	var below []Node
	for _, node := range r.Nodes {
		if node.Path != dir && paths.Within(node.Path, dir) {
			below = append(below, node)
		}
	}
	return below
}

// Opened reports whether the policy names path itself as writable, which lifts
// the protection of git's hooks and settings there.
func (r *Rules) Opened(path string) bool { return r.marks[r.spelled(path)]&markWrite != 0 }

// spelled returns a path as the rules spell it, on a system with several spellings.
func (r *Rules) spelled(path string) string {
	if node := r.byPath[paths.Key(path)]; node != nil {
		return node.Path
	}
	return path
}

// OnlyGitProtects reports whether path would be writable if git did not obey it.
func (r *Rules) OnlyGitProtects(path string) bool {
	node := r.byPath[paths.Key(path)]
	return node != nil && r.marks[node.Path]&^(markMask|markRead) == markObeyed && node.Guarded()
}

// SocketAllowed reports whether the command may use the host's socket at path.
func (r *Rules) SocketAllowed(path string) bool { return paths.WithinAny(path, r.Sockets) }
