package vfs

import (
	"cmp"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// How many denials a result lists, and how many go into its elevation.
const (
	maxDenials = 100
	maxNeeds   = 1000
)

type ledger struct {
	list    []cordon.Denial
	omitted int
	needs   []access.Need
}

// deny notes a denial, and returns the error that the local backend gives.
func (v View) deny(op cordon.Op, target string, rule cordon.Rule) error {
	if v.reports(op) && !v.rules.Ignored(op, target, v.Program) {
		l := &v.denials
		if i := slices.IndexFunc(l.list, func(d cordon.Denial) bool { return d.Op == op && d.Target == target }); i >= 0 {
			l.list[i].Count++
		} else if len(l.list) < maxDenials {
			l.list = append(l.list, cordon.Denial{Op: op, Target: target, Rule: rule, Program: v.Program, Count: 1})
		} else {
			l.omitted++
		}
		// A grant of any other place would get the next run refused.
		need := access.Need{Op: op, Path: target}
		if paths.Within(target, v.rules.Workspace) && len(l.needs) < maxNeeds && !slices.Contains(l.needs, need) {
			l.needs = append(l.needs, need)
		}
	}
	if op == cordon.OpRead || rule == cordon.RuleHidden || rule == cordon.RuleSealed {
		return syscall.EACCES
	}
	return syscall.EROFS
}

func (f *FS) reports(op cordon.Op) bool {
	return f.config.Observe != cordon.ObserveOff && (op != cordon.OpRead || f.config.Observe != cordon.ObserveWrites)
}

func (v View) denyRead(s spot) error { return v.deny(cordon.OpRead, s.path, v.rules.At(s.path).Rule) }

// listed reports whether a name may be known. A hidden one may, unless its folder is hidden too.
func (s spot) listed() bool {
	return !s.hidden() || !s.parent().hidden() || slices.ContainsFunc(s.zone.Rules.Below(s.path), access.Node.ShowsHost)
}

// find is walk for something that has to exist.
func (v View) find(name string, follow bool) (spot, error) {
	s, err := v.walk(name, follow)
	switch {
	case err != nil:
		return s, err
	case s.node != nil && !s.listed(), s.outside() && !v.rules.At(s.path).Read && paths.Exists(s.path):
		return s, v.denyRead(s)
	case s.node == nil:
		return s, syscall.ENOENT
	}
	return s, nil
}

// findToChange is find for a call that changes what exists.
func (v View) findToChange(name string, follow bool) (spot, error) {
	s, err := v.walk(name, follow)
	switch {
	case err != nil:
		return s, err
	case s.node == nil && (!s.outside() || !paths.Exists(s.path)):
		return s, syscall.ENOENT
	}
	return s, v.mayChange(s)
}

func (v View) mayChange(s spot) error {
	if s.zone.writable && s.zone.Rules == nil {
		return nil
	}
	verdict := v.rules.At(s.path)
	if s.zone.writable && verdict.WritesHost() {
		return nil
	}
	return v.deny(cordon.OpWrite, s.path, cmp.Or(verdict.WriteRule(), cordon.RuleOutside))
}

// mayWrite is mayChange for new content. It stops a plain hook of any repository
// at once. What takes the whole picture to judge is left to [filetree.Folder.Apply].
func (v View) mayWrite(s spot, isDir bool) error {
	if s.zone.writable && s.zone.Source != "" && paths.Ambiguous(s.name()) {
		return syscall.EINVAL
	}
	if s.zone.Rules == nil {
		return v.mayChange(s)
	}
	if isDir && v.rules.LeadsToEntry(s.path) {
		return nil
	}
	if err := v.mayChange(s); err != nil {
		return err
	}
	hooks := paths.Parent(s.path)
	if !isDir && strings.HasSuffix(hooks, "/.git/hooks") && !strings.HasSuffix(s.path, ".sample") && !v.rules.Opened(s.path) && !v.rules.Opened(hooks) {
		return v.deny(cordon.OpWrite, s.path, cordon.RuleProtected)
	}
	return nil
}
