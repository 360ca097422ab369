package preview

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/stage"
)

// forbidden names the rule that stops each change that must not be made.
func (k *kept) forbidden(rules *access.Rules, changes []change, undo bool) map[spot]string {
	stopped := map[spot]string{}
	for i, top := range k.Tops {
		var list []stage.Change
		for _, c := range changes {
			if c.Top == i {
				list = append(list, stage.Change{Before: c.Before.staged(c.Path), After: c.After.staged(c.Path)})
			}
		}
		content := func(e stage.Entry) (io.ReadCloser, error) { return k.openBlob(entry{Sum: e.Sum}) }
		for name, rule := range (stage.Folder{Path: top, Source: top, Rules: rules}).Forbidden(list, content) {
			stopped[spot{i, name}] = rule
		}
	}
	if len(stopped) == 0 {
		return stopped
	}
	left, heads := map[string]bool{}, map[spot]bool{}
	for _, c := range changes {
		if _, inGit, _ := strings.Cut("/"+c.Path, "/.git/"); inGit != "" && c.After.Kind == "" && stopped[c.spot] == "" {
			left[inGit+"\x00"+c.Before.Sum] = true
		}
		heads[c.parent()] = heads[c.parent()] || c.name() == "HEAD" && c.Before.Kind == ""
	}
	for _, c := range changes {
		_, inGit, _ := strings.Cut("/"+c.Path, "/.git/")
		// A repository that is only moved keeps its hooks, and an undo brings back the user's own.
		open := rules.At(k.full(c.spot)).WritesHost()
		moved := open && c.After.Kind == stage.File && left[inGit+"\x00"+c.After.Sum]
		own := undo && (strings.Contains("/"+c.Path+"/", "/.git/") || open && c.below(heads))
		if stopped[c.spot] == access.RuleProtected && (moved || own) {
			delete(stopped, c.spot)
		}
	}
	return stopped
}

func (e entry) staged(name string) stage.Entry {
	return stage.Entry{Path: name, Kind: e.Kind, Mode: e.Mode, Size: e.Size, Sum: e.Sum}
}

// below reports whether a folder above the spot is in the set.
func (s spot) below(set map[spot]bool) bool {
	for s.Path != "." {
		if s = s.parent(); set[s] {
			return true
		}
	}
	return false
}

func (k *kept) full(at spot) string { return path.Join(k.Tops[at.Top], at.Path) }

// withhold takes out what the policy forbids, with all that depends on it, and returns the denials.
func (k *kept) withhold(rules *access.Rules, evidence cordon.Evidence) (denials []cordon.Denial) {
	stopped := k.forbidden(rules, k.changes, false)
	dropped, emptied, unwritten := map[spot]bool{}, map[spot]bool{}, map[string]bool{}
	for _, c := range k.changes {
		rule := stopped[c.spot]
		if rule == "" {
			continue
		}
		if target := k.full(c.spot); !c.below(dropped) && !rules.Ignored(cordon.OpWrite, target) {
			denials = append(denials, cordon.Denial{Op: cordon.OpWrite, Target: target, Rule: rule, Count: 1, Evidence: evidence})
		}
		dropped[c.spot] = !c.keepsFolder()
		unwritten[c.After.Sum] = c.After.Size > 0 || c.After.Kind == stage.Link
	}
	stays := func(c change) bool {
		// Or a file that was moved to such a name would be lost.
		return stopped[c.spot] != "" || c.below(dropped) || c.After.Kind == "" && unwritten[c.Before.Sum]
	}
	for _, c := range k.changes {
		for at := c.spot; stays(c) && c.Before.Kind != "" && at.Path != "."; {
			at = at.parent()
			emptied[at] = true
		}
	}
	k.changes = slices.DeleteFunc(k.changes, func(c change) bool { return stays(c) || emptied[c.spot] && !c.keepsFolder() })
	return denials
}

// obeyed reports whether a change writes what git or another tool outside would act on.
func (k *kept) obeyed(rules *access.Rules, c change) bool {
	name := strings.ToLower(c.name())
	return name == ".git" || c.After.Kind != "" && strings.Contains(k.full(c.spot), "/.git/") && (access.IsGitConfig(name) || c.parent().name() == "hooks") ||
		rules.OnlyGitProtects(k.full(c.spot))
}
