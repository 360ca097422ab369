package filetree

import (
	"maps"
	"path"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Folder is the workspace, or a [cordon.Copy].
type Folder struct {
	// Path is its name in the command and the policy, and Source where this host has it.
	Path, Source string
	// Rules is nil for a folder that is all the command's to read and change.
	Rules *access.Rules
	// Around, if not nil, is called by [Folder.Apply] to make the changes with apply.
	Around func(changes []Change, result *cordon.Result, apply func())
}

// Cannot is the refusal for a field of the policy that a backend has no way to honour.
func Cannot(backend, field, why string) error {
	return cordon.GatePolicy.Refuse("take it out of the policy and the standing grants, or use another backend",
		"the %s backend cannot enforce %s: %s", backend, field, why)
}

// CannotInspect is the refusal of a backend that reads no HTTP requests. It is nil if the policy needs none read.
func CannotInspect(backend string, policy cordon.Policy) error {
	if field := access.InspectingField(policy); field != "" {
		return Cannot(backend, field, "only the local backend on Linux has secrets and request rules")
	}
	return nil
}

// Folders returns the workspace and then the copies. It refuses, in the
// backend's name, a policy that opens any other place or socket of this host.
func Folders(backend string, policy cordon.Policy, env []string) ([]Folder, error) {
	rules, err := access.Compile(policy, env)
	if err != nil {
		return nil, err
	}
	if err := CannotInspect(backend, policy); err != nil {
		return nil, err
	}
	if err := checkInWorkspace(backend, "files.read", policy.Files.Read, rules); err != nil {
		return nil, err
	}
	if err := checkInWorkspace(backend, "files.write", policy.Files.Write, rules); err != nil {
		return nil, err
	}
	switch {
	case len(policy.Network.Sockets) > 0:
		return nil, Cannot(backend, "network.sockets", "it has no socket of this host")
	case policy.RefuseMissing && backend != "worker":
		return nil, Cannot(backend, "refuse_missing", "each of its runs lacks some guarantee")
	case policy.Sandbox != "":
		return nil, Cannot(backend, "sandbox", "it has no lasting sandboxes")
	}
	folders := []Folder{{Path: rules.Workspace, Source: rules.Workspace, Rules: rules}}
	for _, name := range slices.Sorted(maps.Keys(rules.Copies)) {
		if !paths.Within(name, "/dev/shm") {
			return nil, Cannot(backend, "files.copies", name+" is not below /dev/shm")
		}
		folders = append(folders, Folder{Path: name, Source: rules.Copies[name]})
	}
	return folders, nil
}

func checkInWorkspace(backend, field string, names []string, rules *access.Rules) error {
	for _, name := range names {
		full := paths.Canonical(paths.Expand(name, rules.Home, rules.Workspace))
		if !paths.Within(full, rules.Workspace) {
			return Cannot(backend, field, name+" is outside the workspace, which is all that it has of this host")
		}
	}
	return nil
}

// At returns what the command may do with a name in the folder.
func (f Folder) At(name string) access.Verdict {
	if f.Rules == nil {
		return access.Verdict{Read: true, Write: true}
	}
	return f.Rules.At(path.Join(f.Path, name))
}

// Shows reports whether the command may read a file, or something in a directory.
func (f Folder) Shows(name string, isDir bool) bool {
	if f.At(name).ShowsHost() {
		return true
	}
	return isDir && slices.ContainsFunc(f.Rules.Below(path.Join(f.Path, name)), access.Node.ShowsHost)
}
