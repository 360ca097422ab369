package worker

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// A plan is a request as it runs on the worker, before the ceiling narrows it. Each side makes its own.
type plan struct {
	command       cordon.Command
	policy        cordon.Policy
	input, merged bool
}

// planFor moves a request to the worker's places, if it has its own.
func planFor(r *protocol.Request, places []string) plan {
	c := r.Command
	p := plan{cordon.Command{Args: c.Args, Dir: c.Dir, Env: c.Env, ID: c.ID}, r.Policy, r.Input, r.Merged}
	if len(places) == 0 {
		return p
	}
	moves := filetree.Moves{r.Policy.Workspace: places[0]}
	p.command.Args = bytejson.Rewrite(c.Args, moves.Path)
	p.command.Dir = moves.Path(c.Dir)
	p.command.Env = bytejson.Rewrite(c.Env, func(entry string) string {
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

func (p plan) digests(folders [][]filetree.Entry, bindings []protocol.Binding) protocol.Digests {
	var files []string
	for _, entries := range folders {
		files = append(files, filetree.Digest(entries))
	}
	return protocol.Digests{
		Files:    digest(files),
		Policy:   digest(p.policy),
		Bindings: bindingsDigest(bindings),
		Plan:     digest(protocol.Request{Command: p.command, Input: p.input, Merged: p.merged}),
	}
}

func bindingsDigest(bindings []protocol.Binding) string {
	return digest(append([]protocol.Binding{}, bindings...))
}

func digest[T any](value T) string {
	data, _ := bytejson.Marshal(value) // plain data
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// scriptsIn lists, for a worker on this host, the scripts in each copy that an argument
// names. The other files are state, which a run beside this one may be changing.
func scriptsIn(r *protocol.Request) (folders [][]filetree.Entry) {
	for _, c := range r.Policy.Files.Copies {
		if !slices.ContainsFunc(r.Command.Args, func(arg string) bool { return paths.Within(arg, c.Path) }) {
			continue
		}
		var entries []filetree.Entry
		_ = fs.WalkDir(os.DirFS(c.Source), ".", func(name string, found fs.DirEntry, _ error) error {
			switch {
			case found == nil:
			case found.IsDir() && slices.Contains([]string{"node_modules", ".venv", "venv"}, found.Name()):
				return fs.SkipDir
			case skilltree.NamedAsScript(name) || slices.Contains(r.Command.Args, c.Path+"/"+name):
				entry, _ := filetree.Folder{Source: c.Source}.Describe(name) // both sides meet the same failure
				entries = append(entries, entry)
			}
			return nil
		})
		folders = append(folders, entries)
	}
	return folders
}
