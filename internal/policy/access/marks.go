package access

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A mark is one thing that a policy says about a path.
type mark uint32

const (
	markSystem   mark = 1 << iota // readable in every policy
	markReadOnly                  // the workspace, in read-only mode
	markWorkspace
	markTemp
	markDevices
	markCache
	markObeyed // protected because git obeys it
	markProtect
	markPinned // a directory that stays writable, and must keep its name
	markHide
	markMask    // hidden, with a masked copy to show
	markFound   // hidden by rule, and not by the policy's list
	markPrivate // hidden because of its mode alone
	markRead
	markWrite
	markCopy
	markLock    // protected, whatever else is said
	markSeal    // hidden, whatever else is said
	markScratch // a workspace in the state directory, and the one way into it
	markAlias   // the sandbox's own symlink to the workspace
	// These are for a sandbox with no mounts.
	markShared // the host's temp directory
	markApart  // in that directory, and no part of it
	markOwn    // the run's own, wherever it lies
)

// apply returns the verdict at a marked path inside a directory with verdict v, where top is that for an unmarked one.
// Where a path has several marks, the later one here wins.
func (m mark) apply(v, top Verdict, path string) Verdict {
	if m&markScratch != 0 && v.Rule == cordon.RuleSealed {
		v = Verdict{Rule: cordon.RuleHidden}
	}
	if m&markMask != 0 {
		m |= markHide
	}
	switch {
	case m&markAlias != 0:
		return Verdict{Read: true, Store: Private, Rule: cordon.RuleUnlisted}
	case m&markOwn != 0:
		return Verdict{Read: true, Write: true, Store: Cache, copied: true, final: true}
	case m&markCopy != 0 && m&(markHide|markSeal) == 0 && v.Read:
		return Verdict{Read: true, Write: true, Store: Cache, hiddenBy: v.hiddenBy, copied: true, final: true}
	case v.copied:
		return v
	case v.final && m&markSeal != 0:
		return Verdict{Rule: cordon.RuleSealed, final: true}
	case v.final && m&markHide != 0 && v.Read:
		return Verdict{Rule: cordon.RuleHidden, hiddenBy: path, final: true}
	case v.final:
		return v
	}
	outer := v
	if m&markSystem != 0 && v.Rule == cordon.RuleUnlisted {
		v.Read, v.Rule = true, cordon.RuleOutside
	}
	if m&markShared != 0 {
		v = Verdict{Read: true, Write: true}
	}
	if m&markApart != 0 {
		v = top
	}
	if m&markReadOnly != 0 && !v.WritesHost() {
		v = Verdict{Read: true, Rule: cordon.RuleReadOnly}
	}
	if m&markTemp != 0 {
		v = Verdict{Read: true, Write: true, Store: Private, Rule: cordon.RuleHostTemp}
	}
	if m&markWorkspace != 0 {
		v = Verdict{Read: true, Write: true}
	}
	if m&markDevices != 0 {
		v = Verdict{Read: true, Store: Private, Rule: cordon.RuleDevice}
	}
	if m&markCache != 0 && v.Read && v.Rule == cordon.RuleOutside {
		v = Verdict{Read: true, Write: true, Store: Cache}
	}
	// Also where nothing is writable, so that a grant has to name the path.
	if m&(markObeyed|markProtect|markLock) != 0 && v.ShowsHost() {
		rule := cordon.RuleProtected
		if v.Store == Cache {
			rule = cordon.RuleOutside
		}
		v.Write, v.Store, v.Rule, v.protectedBy = false, Host, rule, path
	}
	if m&markPrivate != 0 && (v.hiddenBy == "" || v.byMode) {
		v = Verdict{Rule: cordon.RuleHidden, hiddenBy: path, byMode: true}
	}
	if m&markHide != 0 {
		v = Verdict{Rule: cordon.RuleHidden, hiddenBy: path}
	}
	if m&markRead != 0 && (!v.Read || v.Store == Private) {
		v.Read, v.Write, v.Store, v.Rule = true, false, Host, cordon.RuleOutside
	}
	if m&markWrite != 0 && m&markLock == 0 {
		v.Read, v.Write, v.Store, v.Rule, v.protectedBy = true, true, Host, "", ""
	}
	if m&markLock != 0 && v.Store != Private {
		v.final = true
	}
	if m&markSeal != 0 {
		v = Verdict{Rule: cordon.RuleSealed, final: true}
	}
	if v.hiddenBy == "" && m&(markWorkspace|markReadOnly) == 0 {
		v.hiddenBy, v.byMode = outer.hiddenBy, outer.byMode
	}
	return v
}

// settle works out the nodes from the marks, outermost first.
func (r *Rules) settle(marks map[string]mark, top Verdict) {
	order := slices.AppendSeq(make([]string, 0, len(marks)), maps.Keys(marks))
	slices.Sort(order)
	r.Nodes = make([]Node, 1, len(order)+1) // never grows, so the pointers below stay good
	r.Nodes[0] = Node{Path: "/", Verdict: marks["/"].apply(top, top, "/")}
	r.byPath = make(map[string]*Node, len(order)+1)
	r.byPath["/"] = &r.Nodes[0]
	r.folded, r.marks, r.top = map[string]*Node{}, marks, top
	for _, path := range order {
		outer := r.nearest(r.byPath, path).Verdict
		m := marks[path]
		if m&markPrivate != 0 && r.opensAround(path, marks) {
			m &^= markPrivate
		}
		node := Node{Path: path, Verdict: m.apply(outer, top, path), Outer: outer}
		node.Granted = marks[path]&markWrite != 0 && node.Write
		node.Obeyed = marks[path]&(markObeyed|markProtect|markLock) != 0
		if path == "/" || !r.needsNode(node) {
			continue
		}
		r.Nodes = append(r.Nodes, node)
		r.byPath[paths.Key(path)] = &r.Nodes[len(r.Nodes)-1]
		r.keyLengths[uint8(len(path))] = true
		if node.Guarded() {
			folded := strings.ToLower(path)
			r.folded[folded] = r.byPath[paths.Key(path)]
			r.keyLengths[uint8(len(folded))] = true
		}
	}
}

func (r *Rules) aboveHome(path string) bool {
	return slices.ContainsFunc(r.homes, func(home string) bool { return paths.Within(home, path) })
}

// needsNode reports whether a marked path differs from the directory around it. A place that the policy
// makes writable does so even inside a shared temp directory, since its files are no temp files.
func (r *Rules) needsNode(node Node) bool {
	if node.Verdict != node.Outer {
		return true
	}
	return r.marks[node.Path]&(markWorkspace|markWrite) != 0 && r.marks[r.Root(node.Path)]&markShared != 0
}
