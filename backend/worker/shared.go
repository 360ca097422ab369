package worker

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// describeShared makes the request for a worker that sees this host's files.
func (r *run) describeShared(context.Context) (err error) {
	r.rules, err = access.Compile(r.policy, r.cmd.Env)
	if err != nil {
		return err
	}
	r.request.Command = cordon.Command{Args: slices.Clone(r.cmd.Args), Dir: r.cmd.Dir, Env: r.cmd.Env, ID: r.cmd.ID}
	r.request.Environ, r.request.Umask = r.rules.Account.Environ(), r.rules.Account.Umask()
	r.request.Saving = r.cmd.Saving
	r.request.Policy = r.policy
	r.request.Policy.Workspace = r.rules.Workspace
	if program := r.cmd.Args[0]; r.isScript() || slices.Contains(usualInterpreters, program) {
		search := cmp.Or(environ.Get(r.cmd.Env, "PATH"), systemPath)
		r.hello.Names, r.hello.Search = []string{program}, keepDirs(search, r.installed)
	}
	return nil
}

func (r *run) isScript() bool {
	isSkill := len(r.policy.Files.Copies) > 0 && environ.Get(r.cmd.Env, "CORDON_SKILL") != ""
	return isSkill && !strings.Contains(r.cmd.Args[0], "/")
}

// installed reports whether the command sees a file, and no command could have put it there.
func (r *run) installed(path string) bool {
	target, links, err := new(paths.Resolver).Resolve(path)
	if err != nil || !r.rules.At(target).ShowsHost() {
		return false
	}
	writable := func(path string) bool { return r.rules.At(path).Write || paths.Within(path, r.rules.Workspace) }
	return !writable(target) && !slices.ContainsFunc(links, func(link paths.Link) bool { return writable(link.Path) })
}

// pinInterpreter keeps a granted script from a program of that name in the workspace, as the local backend does.
func (r *run) pinInterpreter(bindings []protocol.Binding) error {
	binding := bound(bindings, r.cmd.Args[0])
	if binding == nil || !r.installed(binding.Path) {
		return cordon.GateInterpreter.Refuse("install it in a folder on PATH that commands cannot write to",
			"the script needs %.200s, which was not found", r.cmd.Args[0])
	}
	r.request.Command.Args[0] = binding.Path
	return nil
}

const systemPath = "/usr/local/bin:/usr/bin:/bin"

func keepDirs(search string, keep func(dir string) bool) string {
	dirs := slices.DeleteFunc(filepath.SplitList(search), func(dir string) bool {
		return !filepath.IsAbs(dir) || !keep(dir)
	})
	return strings.Join(dirs, string(filepath.ListSeparator))
}
