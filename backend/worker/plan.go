package worker

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/exact"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/skilltree"
	"github.com/cordon-run/cordon/internal/stage"
	"github.com/cordon-run/cordon/internal/workerwire"
)

// A plan is a request as it runs on the worker, before the ceiling narrows it. Each side makes its own.
type plan struct {
	command       cordon.Command
	policy        cordon.Policy
	input, merged bool
}

// planFor moves a request to the worker's places, if it has its own.
func planFor(r *workerwire.Request, places []string) plan {
	c := r.Command
	p := plan{cordon.Command{Args: c.Args, Dir: c.Dir, Env: c.Env, ID: c.ID}, r.Policy, r.Input, r.Merged}
	if len(places) == 0 {
		return p
	}
	moves := stage.Moves{r.Policy.Workspace: places[0]}
	p.command.Args, p.command.Dir, p.command.Env = exact.Rewrite(c.Args, moves.Path), moves.Path(c.Dir), exact.Rewrite(c.Env, func(entry string) string {
		name, value, _ := strings.Cut(entry, "=")
		return name + "=" + moves.Path(value)
	})
	// Its paths in the workspace are relative already.
	p.policy.Workspace, p.policy.Files.Copies = places[0], slices.Clone(r.Policy.Files.Copies)
	for i := range p.policy.Files.Copies {
		p.policy.Files.Copies[i].Source = places[i+1]
	}
	return p
}

func (p plan) digests(folders [][]stage.Entry, bindings []workerwire.Binding) workerwire.Digests {
	var files []string
	for _, entries := range folders {
		files = append(files, stage.Digest(entries))
	}
	return workerwire.Digests{
		Files: digest(files), Policy: digest(p.policy), Bindings: bindingsDigest(bindings),
		Plan: digest(workerwire.Request{Command: p.command, Input: p.input, Merged: p.merged}),
	}
}

func bindingsDigest(bindings []workerwire.Binding) string {
	return digest(append([]workerwire.Binding{}, bindings...))
}

func digest[T any](value T) string {
	data, _ := exact.Marshal(value) // plain data
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// scriptsIn lists, for a worker on this host, the scripts in each copy that an argument
// names. The other files are state, which a run beside this one may be changing.
func scriptsIn(r *workerwire.Request) (folders [][]stage.Entry) {
	for _, c := range r.Policy.Files.Copies {
		if !slices.ContainsFunc(r.Command.Args, func(arg string) bool { return paths.Within(arg, c.Path) }) {
			continue
		}
		var entries []stage.Entry
		_ = fs.WalkDir(os.DirFS(c.Source), ".", func(name string, found fs.DirEntry, _ error) error {
			switch {
			case found == nil:
			case found.IsDir() && slices.Contains([]string{"node_modules", ".venv", "venv"}, found.Name()):
				return fs.SkipDir
			case skilltree.NamedAsScript(name) || slices.Contains(r.Command.Args, c.Path+"/"+name):
				entry, _ := stage.Folder{Source: c.Source}.Describe(name) // both sides meet the same failure
				entries = append(entries, entry)
			}
			return nil
		})
		folders = append(folders, entries)
	}
	return folders
}
