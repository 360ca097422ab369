package preview

import (
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// forbidden names the rule that stops each change that must not be made.
func (k *kept) forbidden(rules *access.Rules, changes []change, undo bool) map[spot]cordon.Rule {
	stopped := map[spot]cordon.Rule{}
	for i, top := range k.Tops {
		var list []filetree.Change
		for _, c := range changes {
			if c.Top == i {
				list = append(list, filetree.Change{Before: c.Before.staged(c.Path), After: c.After.staged(c.Path)})
			}
		}
		content := func(e filetree.Entry) (io.ReadCloser, error) { return k.openBlob(entry{Sum: e.Sum}) }
		for name, rule := range (filetree.Folder{Path: top, Source: top, Rules: rules}).Forbidden(list, content) {
			stopped[spot{i, name}] = rule
		}
	}
	if len(stopped) == 0 {
		return stopped
	}
	left, heads := map[gitFile]bool{}, map[spot]bool{}
	for _, c := range changes {
		if was := c.gitFile(c.Before); was.name != "" && c.After.Kind == "" && stopped[c.spot] == "" && k.isLive(c.spot) {
			left[was] = true
		}
		heads[c.parent()] = heads[c.parent()] || c.name() == "HEAD" && c.Before.Kind == ""
	}
	for _, c := range changes {
		if stopped[c.spot] != cordon.RuleProtected {
			continue
		}
		// A repository that is only moved keeps its hooks, and an undo brings back the user's own.
		full := k.full(c.spot)
		open := rules.At(full).WritesHost()
		moved := open && c.After.Kind == filetree.File && left[c.gitFile(c.After)]
		own := undo && (strings.Contains("/"+c.Path+"/", "/.git/") && (open || rules.OnlyGitProtects(rules.Root(full))) || open && c.below(heads))
		if moved || own {
			delete(stopped, c.spot)
		}
	}
	return stopped
}

// A gitFile is all that git goes by in a file of its folder, wherever the repository is.
type gitFile struct {
	name, sum string
	kind      filetree.Kind
	mode      fs.FileMode
}

func (s spot) gitFile(e entry) gitFile {
	_, name, _ := strings.Cut("/"+s.Path, "/.git/")
	return gitFile{name, e.Sum, e.Kind, e.Mode}
}

// isLive reports whether a real hook or setting is in a git folder. Anywhere else, a command could have written it.
func (k *kept) isLive(at spot) bool {
	dir := at.parent()
	for up := dir; up.Path != "." && up.name() != ".git"; up = up.parent() {
		if up.name() == "hooks" {
			dir = up.parent()
		}
	}
	return gitrepo.IsGitDir(k.full(dir))
}

func (e entry) staged(name string) filetree.Entry {
	return filetree.Entry{Path: name, Kind: e.Kind, Mode: e.Mode, Size: e.Size, Sum: e.Sum}
}

func (s spot) within(dir string) bool { return strings.Contains("/"+s.Path+"/", "/"+dir+"/") }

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
// uncertain has the files whose removal is left out only because it may depend on them.
func (k *kept) withhold(rules *access.Rules, evidence cordon.Evidence) (denials []cordon.Denial, uncertain []string) {
	stopped := k.forbidden(rules, k.changes, false)
	if len(stopped) == 0 {
		return nil, nil
	}
	dropped, emptied := map[spot]bool{}, map[spot]bool{}
	for _, c := range k.changes {
		rule := stopped[c.spot]
		if rule == "" {
			continue
		}
		if target := k.full(c.spot); !c.below(dropped) && !rules.Ignored(cordon.OpWrite, target) {
			denials = append(denials, cordon.Denial{Op: cordon.OpWrite, Target: target, Rule: rule, Count: 1, Evidence: evidence})
		}
		dropped[c.spot] = !c.keepsFolder()
		// Git would take the rest of a new worktree's folder for a broken one, and keep its branch locked.
		if dir := c.parent(); c.name() == "commondir" && dir.parent().name() == "worktrees" && paths.Absent(k.full(dir)) {
			dropped[dir] = true
		}
	}
	withheld := func(c change) bool { return stopped[c.spot] != "" || dropped[c.spot] || c.below(dropped) }
	held, uncertain := k.heldBack(stopped, withheld)
	stays := func(c change) bool { return withheld(c) || held[c.spot] }
	for _, c := range k.changes {
		for at := c.spot; stays(c) && c.Before.Kind != "" && at.Path != "."; {
			at = at.parent()
			emptied[at] = true
		}
	}
	k.changes = slices.DeleteFunc(k.changes, func(c change) bool { return stays(c) || emptied[c.spot] && !c.keepsFolder() })
	return denials, uncertain
}

// heldBack returns the removals that may be halves of denied moves, and the names of those that are only guessed at.
func (k *kept) heldBack(stopped map[spot]cordon.Rule, withheld func(change) bool) (held map[spot]bool, uncertain []string) {
	var allowed, denied []filetree.Change
	spots := map[string]spot{}
	for _, c := range k.changes {
		name := c.Path
		if c.Top > 0 {
			name = "../.git/" + name // a git directory, whatever its real name
		}
		spots[name] = c.spot
		staged := filetree.Change{Before: c.Before.staged(name), After: c.After.staged(name)}
		if !withheld(c) {
			allowed = append(allowed, staged)
			continue
		}
		// Git fills a new worktree's directory itself, so its files match a removal only by their content.
		if stopped[c.spot] == "" && c.parent().within("worktrees") {
			staged.Before = staged.After
		}
		denied = append(denied, staged)
	}
	moved, held := filetree.FindMoved(allowed, denied), map[spot]bool{}
	for _, e := range moved.Unchanged {
		held[spots[e.Path]] = true
	}
	for _, e := range moved.Edited {
		held[spots[e.Path]] = true
		uncertain = append(uncertain, k.shown(spots[e.Path]))
	}
	return held, uncertain
}

// obeyed reports whether a change writes what git or another tool outside would act on.
func (k *kept) obeyed(rules *access.Rules, c change) bool {
	name := strings.ToLower(c.name())
	return name == ".git" || c.After.Kind != "" && strings.Contains(k.full(c.spot), "/.git/") && (access.IsGitConfig(name) || c.parent().name() == "hooks") ||
		rules.OnlyGitProtects(k.full(c.spot))
}
