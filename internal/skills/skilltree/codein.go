package skilltree

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// maxListed is how many files of code are named one by one, as each may cost a mount.
const maxListed = 64

// CodeIn returns the paths of a skill's files that look like code and that wanted takes. It reads none of them.
// If there are many, each directory at the top stands for those in it.
func CodeIn(dir string, wanted func(name string) bool) (code []string) {
	const mostEntries = 10_000
	var names []string
	seen, takesAll := 0, true
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		seen++
		switch {
		case seen > mostEntries:
			return fs.SkipAll
		case err != nil:
			return nil //nolint:nilerr // no command can list it either
		case entry.IsDir() && (isPackageFolder(entry.Name()) || entry.Name() == ".git"):
			return fs.SkipDir
		case !looksLikeCode(name, entry):
		case wanted(name):
			names = append(names, name)
		default:
			takesAll = false
		}
		return nil
	})
	for _, name := range names {
		if takesAll && len(names) > maxListed {
			name, _, _ = strings.Cut(name, "/")
		}
		code = append(code, paths.Join(dir, name))
	}
	return slices.Compact(code)
}

// looksLikeCode is false of a symlink, which may lead out of the skill.
func looksLikeCode(name string, entry fs.DirEntry) bool {
	if !entry.Type().IsRegular() {
		return false
	}
	if namedAsCode(name) {
		return true
	}
	if path.Ext(name) != "" {
		return false
	}
	info, err := entry.Info()
	return strings.HasPrefix(name, "scripts/") || err == nil && info.Mode()&0o100 != 0
}
