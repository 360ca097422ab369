package filetree

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
)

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

func (m Moves) covers(name string) bool { return paths.WithinAny(name, slices.Collect(maps.Keys(m))) }

// Command returns the command as it runs elsewhere. An argument or a value that is a
// path in one of the folders moves with it.
func (m Moves) Command(cmd cordon.Command, policy cordon.Policy, workspace string) (cordon.Command, error) {
	dir := paths.Expand(cmd.Dir, account.Of(policy.Host).Home(), workspace)
	cmd.Dir = m.Path(dir)
	if !m.covers(dir) {
		return cmd, cordon.GateArguments.Refuse("start in the workspace",
			"%s is not a folder that the command can see", dir)
	}
	cmd.Args = slices.Clone(cmd.Args)
	for i, arg := range cmd.Args {
		cmd.Args[i] = m.Path(arg)
	}
	given := cmd.Env
	cmd.Env = nil
	for _, entry := range given {
		name, value, _ := strings.Cut(entry, "=")
		if !m.onlyForThisHost(name, value, policy) {
			cmd.Env = append(cmd.Env, name+"="+m.Path(value))
		}
	}
	return cmd, nil
}

// onlyForThisHost is true for PATH and HOME, and for an environment variable that
// holds another path of this host and that only the policy let through.
func (m Moves) onlyForThisHost(name, value string, policy cordon.Policy) bool {
	if paths.Key(name) == "PATH" || name == "HOME" {
		return true
	}
	inherited := value == account.Of(policy.Host).Getenv(name) && environ.Allowed(name, policy.Env)
	return inherited && paths.IsAbs(value) && !m.covers(value)
}
