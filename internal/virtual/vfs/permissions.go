package vfs

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// deny notes a denial, and returns the error that the local backend gives.
func (v View) deny(op cordon.Op, target string, rule cordon.Rule) error {
	denial := cordon.Denial{Op: op, Target: target, Rule: rule, Program: v.Program}
	if denials.Reportable(v.rules, v.config.Observe, denial) {
		var needs []access.Need
		// A grant of any other place would get the next run refused.
		if paths.Within(target, v.rules.Workspace) {
			needs = append(needs, access.Need{Op: op, Path: target})
		}
		v.denials.Add(denial, needs...)
	}
	if op == cordon.OpRead || rule == cordon.RuleHidden || rule == cordon.RuleSealed {
		return syscall.EACCES
	}
	return syscall.EROFS
}

func (v View) denyRead(s spot) error { return v.deny(cordon.OpRead, s.path, v.rules.At(s.path).Rule) }

// listed reports whether a name may be known. A hidden one may, unless its folder is hidden too.
func (s spot) listed() bool {
	return !s.hidden() || !s.parent().hidden() || slices.ContainsFunc(s.zone.Rules.Below(s.path), access.Node.ShowsHost)
}

// withholds reports whether something is there that the command may not learn of.
func (v View) withholds(s spot) bool {
	if s.node != nil && !s.listed() {
		return true
	}
	return s.outside() && !v.rules.At(s.path).Read && paths.Exists(s.path)
}

// find is walk for something that has to exist.
func (v View) find(name string, follow bool) (spot, error) {
	s, err := v.walk(name, follow)
	switch {
	case err != nil:
		return s, err
	case v.withholds(s):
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
	if !isDir && v.isClosedHook(s.path) {
		return v.deny(cordon.OpWrite, s.path, cordon.RuleProtected)
	}
	return nil
}

// isClosedHook reports whether git would run a file that the policy does not name as writable.
func (v View) isClosedHook(path string) bool {
	return gitrepo.IsHook(path) && !v.rules.Opened(path) && !v.rules.Opened(paths.Parent(path))
}
