package guard

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// maxStamped bounds the files that are compared below one protected name.
const maxStamped = 2000

// A past is a protected name that exists, as it was before the command began to change files.
type past struct {
	stamps map[string]paths.Stamp
	// content is kept for a single small file.
	content []byte
}

// Unmounted makes the guard also sweep the protected files that exist, for a sandbox with no mounts over them.
func (g *Guard) Unmounted() { g.pasts = map[string]past{} }

func (g *Guard) stampsBelow(name string) map[string]paths.Stamp {
	stamps := map[string]paths.Stamp{}
	_ = filepath.WalkDir(name, func(path string, entry fs.DirEntry, _ error) error {
		if len(stamps) >= maxStamped {
			return fs.SkipAll
		}
		stamp := paths.StampOf(path)
		if entry == nil || stamp.Is(unix.S_IFDIR) {
			return nil
		}
		if !g.rules.At(path).Write && !strings.Contains(path, asideSuffix) {
			stamps[path] = stamp
		}
		return nil
	})
	return stamps
}

func (g *Guard) remember(name string) {
	if g.pasts == nil {
		return
	}
	delete(g.pasts, name)
	if g.names[name] != 0 && !g.hidden[name] {
		content, _ := read(name)
		g.pasts[name] = past{g.stampsBelow(name), content}
	}
}

// sweepPast sets aside what is new or changed at or below a name.
func (g *Guard) sweepPast(name string) {
	before, known := g.pasts[name]
	if !known {
		return
	}
	now := g.stampsBelow(name)
	for _, path := range slices.Sorted(maps.Keys(now)) {
		was, listed := before.stamps[path]
		switch is := now[path]; {
		case is == was, !listed && len(before.stamps) >= maxStamped && lifeOf(path).changed < g.armedAt:
		case !g.mayHaveChanged(path, was, g.armedAt):
		case path != name:
			g.setAside(path, nil)
		case !g.stillSound(name, before.content):
			g.setAside(name, before.content)
		}
	}
	g.remember(name)
}

func (g *Guard) stillSound(path string, before []byte) bool {
	now, ok := readSoleName(path)
	if !ok {
		return false
	}
	if slices.Equal(now, before) {
		return true
	}
	isConfig := g.rules.OnlyGitProtects(path) && gitrepo.IsConfig(filepath.Base(path))
	return isConfig && gitrepo.HarmlessChange(before, now, nil)
}
