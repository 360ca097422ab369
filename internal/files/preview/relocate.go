package preview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Where nothing can be mounted, the copy is the workspace. The backend gets its
// paths, and the caller those of the real one.

func (v *View) there() filetree.Moves { return filetree.Moves{v.roots[0]: v.sources[0]} }

func mapped(list []string, change func(string) string) []string {
	list = slices.Clone(list)
	for i := range list {
		list[i] = change(list[i])
	}
	return list
}

func (v *View) moveCommand(cmd cordon.Command) cordon.Command {
	const separator = string(os.PathListSeparator)
	move := v.there().Path
	cmd.Dir, cmd.Args = move(cmd.Dir), mapped(cmd.Args, move)
	cmd.Env = mapped(cmd.Env, func(entry string) string {
		name, value, _ := strings.Cut(entry, "=")
		return name + "=" + strings.Join(mapped(strings.Split(value, separator), move), separator)
	})
	if listener := cmd.Activity; listener != nil {
		cmd.Activity = func(batch cordon.Activity) {
			v.moveDenialsBack(batch.Denials)
			listener(batch)
		}
	}
	return cmd
}

func (v *View) back() filetree.Moves { return filetree.Moves{v.sources[0]: v.roots[0]} }

func (v *View) moveDenialsBack(denials []cordon.Denial) {
	for i := range denials {
		denials[i].Target = v.back().Path(denials[i].Target)
	}
}

func (v *View) movePolicy(given cordon.Policy, rules *access.Rules) cordon.Policy {
	p := access.Move(given, v.sources[0])
	move := func(path string) string {
		return v.there().Path(paths.Canonical(paths.Expand(path, rules.Home, rules.Workspace)))
	}
	p.Ask = false
	p.Files.Read = mapped(given.Files.Read, move)
	p.Files.Write = slices.DeleteFunc(mapped(given.Files.Write, move), v.isReal)
	p.Ceiling.Read = slices.Concat(p.Ceiling.Read, mapped(given.Ceiling.Read, move))
	p.Ceiling.Write = slices.Concat(p.Ceiling.Write, mapped(given.Ceiling.Write, move))
	p.Files.Copies = slices.Clone(p.Files.Copies)
	for i, standIn := range p.Files.Copies {
		p.Files.Copies[i].Path = v.there().Path(standIn.Path)
	}
	if rules.At(rules.Workspace).WritesHost() {
		p.Mode = cordon.ModeWorkspaceWrite
	}
	// Without mounts, only hiding closes a directory inside a writable one.
	for _, root := range v.roots {
		if rules.At(paths.Parent(root)).Write {
			p.Files.Hide = append(p.Files.Hide, paths.QuoteGlob(root))
			p.Files.Read = slices.DeleteFunc(p.Files.Read, func(path string) bool { return paths.Within(path, root) })
		}
	}
	return p
}

func (v *View) isReal(path string) bool { return paths.WithinAny(path, v.roots) }

func (v *View) moveBack(r *cordon.Result) {
	back := v.back().Path
	v.moveDenialsBack(r.Denials)
	// No grant opens the real files to a preview.
	if grant := r.Elevation; grant != nil {
		grant.Read = mapped(slices.DeleteFunc(grant.Read, v.isReal), back)
		grant.Write = mapped(slices.DeleteFunc(grant.Write, v.isReal), back)
		if grant.Empty() {
			r.Elevation = nil
		}
	}
	r.SetAside = mapped(r.SetAside, back)
	r.Enforcement.Missing = append(slices.Clip(r.Enforcement.Missing), cordon.GuaranteePreviewPath)
	r.Changed = slices.DeleteFunc(r.Changed, func(path string) bool { return !filepath.IsAbs(path) })
	if len(r.Changed) == 0 {
		r.ChangedOmitted = 0
	}
}
