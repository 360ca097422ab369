package filetree

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Folder is the workspace, or a [cordon.Copy].
type Folder struct {
	// Path is its name in the command and the policy, and Source where this host has it.
	Path, Source string
	// Rules is nil for a folder that is all the command's to read and change.
	Rules *access.Rules
}

// Cannot is the refusal for a field of the policy that a backend has no way to honour.
func Cannot(backend, field, why string) error {
	return &cordon.Refusal{
		Gate: cordon.GatePolicy, Message: fmt.Sprintf("the %s backend cannot enforce %s: %s", backend, field, why),
		Hint: "take it out of the policy and the standing grants, or use another backend",
	}
}

// Folders returns the workspace and then the copies. It refuses, in the
// backend's name, a policy that opens any other place or socket of this host.
func Folders(backend string, policy cordon.Policy, env []string) ([]Folder, error) {
	rules, err := access.Compile(policy, env)
	if err != nil {
		return nil, err
	}
	for i, list := range [][]string{policy.Files.Read, policy.Files.Write} {
		for _, name := range list {
			if !paths.Within(paths.Canonical(paths.Expand(name, rules.Home, rules.Workspace)), rules.Workspace) {
				return nil, Cannot(backend, []string{"files.read", "files.write"}[i], name+" is outside the workspace, which is all that it has of this host")
			}
		}
	}
	switch {
	case len(policy.Network.Sockets) > 0:
		return nil, Cannot(backend, "network.sockets", "it has no socket of this host")
	case policy.RefuseMissing && backend != "worker":
		return nil, Cannot(backend, "refuse_missing", "each of its runs lacks some guarantee")
	case policy.Sandbox != "":
		return nil, Cannot(backend, "sandbox", "it has no lasting sandboxes")
	}
	folders := []Folder{{rules.Workspace, rules.Workspace, rules}}
	for _, name := range slices.Sorted(maps.Keys(rules.Copies)) {
		if !paths.Within(name, "/dev/shm") {
			return nil, Cannot(backend, "files.copies", name+" is not below /dev/shm")
		}
		folders = append(folders, Folder{Path: name, Source: rules.Copies[name]})
	}
	return folders, nil
}

// At returns what the command may do with a name in the folder.
func (f Folder) At(name string) access.Verdict {
	if f.Rules == nil {
		return access.Verdict{Read: true, Write: true}
	}
	return f.Rules.At(path.Join(f.Path, name))
}

// shows is also true for a hidden folder on the way to something that is not.
func (f Folder) shows(name string) bool {
	return f.At(name).ShowsHost() || slices.ContainsFunc(f.Rules.Below(path.Join(f.Path, name)), func(n access.Node) bool { return n.ShowsHost() })
}

// Moves has the place of each folder elsewhere, by its Path.
type Moves map[string]string

// Path returns where a path in one of the folders is elsewhere. Other text stays as it is.
func (m Moves) Path(text string) string {
	for from, to := range m {
		if paths.Within(text, from) {
			return to + filepath.ToSlash(text[len(from):])
		}
	}
	return text
}

// Command returns the command as it runs elsewhere. An argument or a value that is a
// path in one of the folders moves with it. Variables that only the policy let
// through are dropped if they hold this host's other paths, as are PATH and HOME.
func (m Moves) Command(cmd cordon.Command, policy cordon.Policy, workspace string) (cordon.Command, error) {
	dir := paths.Expand(cmd.Dir, paths.Home(), workspace)
	if cmd.Dir = m.Path(dir); !paths.WithinAny(dir, slices.Collect(maps.Keys(m))) {
		return cmd, &cordon.Refusal{Gate: cordon.GateArguments, Message: dir + " is not a folder that the command can see", Hint: "start in the workspace"}
	}
	given := cmd.Env
	cmd.Args, cmd.Env = slices.Clone(cmd.Args), nil
	for i, arg := range cmd.Args {
		cmd.Args[i] = m.Path(arg)
	}
	for _, entry := range given {
		name, value, _ := strings.Cut(entry, "=")
		inherited := value == os.Getenv(name) && environ.Allowed(name, policy.Env)
		ownPath := paths.IsAbs(value) && !paths.WithinAny(value, slices.Collect(maps.Keys(m)))
		if paths.Key(name) != "PATH" && name != "HOME" && (!inherited || !ownPath) {
			cmd.Env = append(cmd.Env, name+"="+m.Path(value))
		}
	}
	return cmd, nil
}
