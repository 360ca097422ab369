package filetree

import (
	"crypto/rand"
	"path"
	"strings"
)

// conflict notes a change that cannot have its name, and keeps a file or link under
// another. That one needs the policy's leave too, and must uncover nothing hidden.
func (a *applying) conflict(e Entry) {
	name := e.Path
	if e.Kind == File || e.Kind == Link {
		top, rest := a.aside(name)
		if v := a.At(top + rest); v.WritesHost() && a.At(top).WritesHost() && (v.InHiddenPlace() || !a.At(name).InHiddenPlace()) && a.try(a.keep(top, rest, e)) {
			name = top + rest
		}
	}
	a.conflicts = append(a.conflicts, name)
}

// aside returns a new name for a path, or for the first folder that it lacks, and the rest of the path.
func (a *applying) aside(name string) (top, rest string) {
	for top = name; strings.Contains(top, "/"); top = path.Dir(top) {
		if dir, err := Descend(a.top, path.Dir(top)); err == nil {
			_ = dir.Close()
			break
		}
	}
	if a.asides[top] == "" {
		base := path.Base(top)
		a.asides[top] = path.Join(path.Dir(top), base[:min(len(base), 200)]+".conflict-"+strings.ToLower(rand.Text()[:8]))
	}
	return a.asides[top], name[len(top):]
}

func (a *applying) keep(top, rest string, e Entry) error {
	dir, err := Descend(a.top, path.Dir(top))
	if err != nil {
		return err
	}
	parts := strings.Split(path.Base(top)+rest, "/")
	for _, part := range parts[:len(parts)-1] {
		outer := dir
		_ = outer.Mkdir(part, 0o700) // or it is there already
		dir, err = Descend(outer, part)
		if _ = outer.Close(); err != nil {
			return err
		}
	}
	defer dir.Close()
	e.Mode &^= 0o111
	return a.put(dir, parts[len(parts)-1], e)
}
