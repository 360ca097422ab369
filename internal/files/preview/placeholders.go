package preview

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A copy leaves out what is hidden. Without namespaces nothing leads from the copy's path to the real
// file, so a read would find it missing and be no denial. There the run's policy also hides those names
// in the copy, and each gets an empty placeholder.

// maxInsideHidden bounds the placeholders in each hidden directory, which may be hidden for its size.
const maxInsideHidden = 1000

// prepareWithPlaceholders adds them after the sandbox is made and before its command starts. Landlock then has
// a rule for the whole copy, so what is built there can be run, and there is no content to keep from it.
func (v *View) prepareWithPlaceholders(
	ctx context.Context, backend cordon.Backend, cmd cordon.Command, policy cordon.Policy,
) (cordon.Prepared, error) {
	var later []filetree.Location
	for _, at := range v.copied.hidden {
		name := filepath.Join(v.sources[0], at.Path)
		pattern := paths.QuoteGlob(name)
		policy.Files.Hide = append(policy.Files.Hide, pattern)
		if pattern == name {
			later = append(later, at)
		} else {
			v.addPlaceholders(at) // a pattern with an escape hides only what exists
		}
	}
	prepared, err := backend.Prepare(ctx, cmd, policy)
	if err != nil {
		return nil, err
	}
	for _, at := range later {
		v.addPlaceholders(at)
	}
	return prepared, nil
}

// addPlaceholders is for one hidden name and what is below it, the nearest first.
func (v *View) addPlaceholders(top filetree.Location) {
	room := maxInsideHidden
	for queue := []filetree.Location{top}; len(queue) > 0; queue = queue[1:] {
		for _, name := range v.addPlaceholder(queue[0], room) {
			queue = append(queue, queue[0].Child(name))
			room--
		}
	}
}

// addPlaceholder returns up to limit names of the real directory. A failure only leaves a read unreported.
func (v *View) addPlaceholder(at filetree.Location, limit int) (names []string) {
	original, placeholder := filepath.Join(v.roots[0], at.Path), filepath.Join(v.sources[0], at.Path)
	was, err := os.Lstat(original)
	if err != nil {
		return nil
	}
	if was.IsDir() {
		err = os.Mkdir(placeholder, 0o700)
	} else {
		err = os.WriteFile(placeholder, nil, was.Mode()&fs.ModePerm)
	}
	if err != nil {
		return nil
	}
	is, err := os.Lstat(placeholder)
	if err != nil {
		return nil
	}
	v.copied.stamps[at] = stampOf(is) // so it is no change
	if !was.IsDir() || limit == 0 {
		return nil
	}
	dir, err := os.Open(original + "/.")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ = dir.Readdirnames(limit)
	return names
}
