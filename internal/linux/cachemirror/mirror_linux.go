package cachemirror

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Cache is a host's cache with its mirror.
type Cache struct {
	access.ToolCache
	// Private is the mirror, relative to [Mirrors.Temp].
	Private string
}

// Mirrors are those of one workspace, for one run.
type Mirrors struct {
	// Temp is the workspace's private temp directory.
	Temp string
	// Journal is a file out of the command's reach, which lists the directories that were copied up.
	Journal string
	Caches  []Cache
}

// Holds reports whether a clean path is in a mirror.
func (m *Mirrors) Holds(path string) bool {
	return paths.Within(path, m.Temp) && slices.ContainsFunc(m.Caches, func(c Cache) bool {
		return paths.Within(path, m.Temp+"/"+c.Private)
	})
}

// Shows reports whether a path of the host is one that may be copied up.
// That leaves out what is hidden, kept or protected, and what the policy lets the command change on the host.
func (m *Mirrors) Shows(rules *access.Rules, host string) bool {
	if !m.inCache(host) {
		return false
	}
	v := rules.At(host)
	return v.ShowsHost() && !v.Write && v.Rule == cordon.RuleOutside
}

// Reserves reports whether a path in a host's cache is one that is never copied up.
func (m *Mirrors) Reserves(rules *access.Rules, host string) bool {
	return m.inCache(host) && !m.Shows(rules, host)
}

func (m *Mirrors) inCache(host string) bool {
	return slices.ContainsFunc(m.Caches, func(c Cache) bool { return paths.Within(host, c.Dir) })
}

// InPlace lists the caches that tools go on using by the host's path.
func (m *Mirrors) InPlace() (dirs []string) {
	for _, c := range m.Caches {
		if !c.Movable() {
			dirs = append(dirs, c.Dir)
		}
	}
	return dirs
}

// Divert returns the path in a mirror that stands for a clean path in one of those, or "".
func (m *Mirrors) Divert(rules *access.Rules, path string) string {
	for _, c := range m.Caches {
		for _, top := range [...]string{c.Dir, c.Spelling} {
			if c.Movable() || !paths.Within(path, top) {
				continue
			}
			rest := path[len(top):]
			if m.Shows(rules, c.Dir+rest) {
				return filepath.Join(m.Temp, c.Private, rest)
			}
		}
	}
	return ""
}

// OnHost returns the host's path that one inside a mirror stands for, and the cache's entry that it is in.
// Both are "" for any other path.
func (m *Mirrors) OnHost(path string) (host, entry string) {
	for _, c := range m.Caches {
		if rest, inside := strings.CutPrefix(path, m.Temp+"/"+c.Private+"/"); inside {
			first, _, _ := strings.Cut(rest, "/")
			return c.Dir + "/" + rest, c.Dir + "/" + first
		}
	}
	return "", ""
}

// isCold reports whether an entry of the host's is to be left out of the mirrors.
func (m *Mirrors) isCold(rules *access.Rules, host string) bool {
	// Its tool then makes a cache of its own, where a symlink would only lead to a denial.
	if rules.At(host).HiddenByMode() {
		return true
	}
	return slices.ContainsFunc(m.Caches, func(c Cache) bool {
		if c.Dir != paths.Parent(host) {
			return false
		}
		return slices.Contains(c.Cold, "*") || slices.Contains(c.Cold, filepath.Base(host))
	})
}
