package filetree

import (
	"bytes"
	"cmp"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Forbidden names, by path, the rule that stops each change that the policy forbids.
func (f Folder) Forbidden(changes []Change, content Content) map[string]cordon.Rule {
	a, stopped := f.applying(changes, content), map[string]cordon.Rule{}
	for _, c := range changes {
		if rule := a.stoppedBy(c); rule != "" {
			stopped[c.After.Path] = rule
		}
	}
	return stopped
}

// forbidden reports whether the policy stops a change, and notes the denial.
func (a *applying) forbidden(c Change) bool {
	if a.Rules == nil {
		return false
	}
	rule, target := a.stoppedBy(c), path.Join(a.Path, c.After.Path)
	if rule != "" && !a.Rules.Ignored(cordon.OpWrite, target) {
		a.denials = append(a.denials, cordon.Denial{Op: cordon.OpWrite, Target: target, Rule: rule, Count: 1, Evidence: cordon.EvidenceInferred})
	}
	return rule != ""
}

func (a *applying) stoppedBy(c Change) (rule cordon.Rule) {
	switch target, v := path.Join(a.Path, c.After.Path), a.At(c.After.Path); {
	case paths.Ambiguous(c.After.Path):
		return cordon.RuleProtected
	case !v.WritesHost() && (!a.Rules.OnlyGitProtects(target) || !access.IsGitConfig(path.Base(target)) || !a.harmless(c)):
		if c.After.Kind == Dir && a.Rules.LeadsToEntry(target) {
			return ""
		}
		return cmp.Or(v.WriteRule(), cordon.RuleOutside)
	// A link would carry a protected name below it to a place that is not.
	case c.After.Kind == Link && slices.ContainsFunc(a.Rules.Below(target), access.Node.Guarded), a.plants(c):
		return cordon.RuleProtected
	}
	return ""
}

// Deny adds denied writes to a result, and what they need to its elevation.
func Deny(r *cordon.Result, rules *access.Rules, denials []cordon.Denial) {
	var needs []access.Need
	for _, d := range denials[:min(len(denials), maxChanged)] {
		if needs = append(needs, access.Need{Op: d.Op, Path: d.Target}); len(r.Denials) >= maxDenials {
			r.DenialsOmitted++
		} else if !slices.ContainsFunc(r.Denials, func(seen cordon.Denial) bool { return seen.Op == d.Op && seen.Target == d.Target }) {
			r.Denials = append(r.Denials, d)
		}
	}
	if grant := rules.Propose(needs); grant != nil && r.Elevation != nil {
		*r.Elevation = r.Elevation.Plus(*grant)
	} else if grant != nil {
		r.Elevation = grant
	}
	r.Restricted = len(r.Denials) > 0
}

// plants reports whether a change gives a repository a hook or a setting that git would obey.
func (a *applying) plants(c Change) bool {
	e := c.After
	if e.Kind == "" || a.Rules.Opened(path.Join(a.Path, e.Path)) {
		return false
	}
	parts := strings.Split(e.Path, "/")
	for i, part := range parts {
		dir, last := path.Join(".", path.Join(parts[:i]...)), i == len(parts)-1
		switch name := strings.ToLower(part); {
		case a.Rules.Opened(path.Join(a.Path, dir, part)):
		case name == ".git" && last:
			return e.Kind == Link || e.Size > 0 // it would send git to a folder that nobody has judged
		case name == "hooks" && a.willBeGit(dir):
			return e.Kind != Dir && (last || !strings.HasSuffix(e.Path, ".sample"))
		case !last:
		case access.IsGitConfig(name):
			return a.willBeGit(dir) && !a.harmless(c)
		case name == "commondir":
			return a.willBeGit(dir)
		case name == "head" || name == "objects" || name == "refs":
			// What was written while it was a plain folder would come to life.
			onHost := path.Join(a.Source, dir)
			return a.willBeGit(dir) && !isDotGit(dir) && !gitrepo.IsGitDir(onHost) &&
				slices.ContainsFunc([]string{"/hooks", "/config", "/config.worktree", "/commondir"}, func(name string) bool { return !paths.Absent(onHost + name) })
		}
	}
	return false
}

func isDotGit(dir string) bool { return strings.EqualFold(path.Base(dir), ".git") }

// willBeGit counts on no removal, as one can fail.
func (a *applying) willBeGit(dir string) bool {
	has := func(name string) bool {
		return a.folded[strings.ToLower(path.Join(dir, name))] || paths.Exists(path.Join(a.Source, dir, name))
	}
	return isDotGit(dir) || has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// harmless judges a git config file. The bytes that are written later have the same hash.
func (a *applying) harmless(c Change) bool {
	read := func(open Content, e Entry) ([]byte, bool) {
		if e.Kind != File || e.Size > gitrepo.MaxConfig {
			return nil, false
		}
		from, err := open(e)
		if err != nil {
			return nil, false
		}
		defer from.Close()
		var data bytes.Buffer
		err = Copy(&data, from, e)
		return data.Bytes(), err == nil
	}
	before, known := read(func(e Entry) (io.ReadCloser, error) { return a.Open(e.Path) }, c.Before)
	if !known {
		before = nil
	}
	after, whole := read(a.content, c.After)
	return whole && gitrepo.HarmlessChange(before, after, nil)
}
