package access

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// An agent, its shell and git look programs up on the caller's PATH, and run them unconfined.
// These names are protected in each directory of it that a command can write.
// Names that package managers install as a matter of course, such as python and pip, are not among them.
var (
	corePrograms = strings.Fields(`git sh bash dash zsh fish rg cordon cordon-full claude codex gemini opencode`)

	otherPrograms = strings.Fields(`
		env node npm npx bun pwsh powershell cmd ksh sudo su bwrap socat sandbox-exec
		awk basename cat chmod cp cut date diff dirname du echo expr fd find grep head hostname id kill less ln locale ls
		mkdir mktemp more mv nice nohup pgrep pkill printenv printf ps pwd readlink realpath rm sed setsid sleep sort stat
		stty tail tar tee timeout touch tr tty uname uniq wc which whoami xargs
		git-lfs git-remote-http git-remote-https git-upload-pack git-receive-pack gh gpg ssh curl wget direnv tmux
		code vi vim nano open xdg-open security osascript pbcopy pbpaste xclip wl-copy wl-paste notify-send`)
)

// windowsEndings make a name a program there.
var windowsEndings = []string{"", ".exe", ".com", ".cmd", ".bat", ".ps1"}

// A relativeEntry of PATH names another directory each time the caller changes its own.
type relativeEntry struct {
	// dir is how those directories' paths end, or "/" for all.
	dir     string
	earlier []string
}

// readSearchPath notes the directories on this process's PATH. An empty or relative entry starts
// wherever the caller is, so it is taken from there, the workspace and the top of its repository.
func (c *compiler) readSearchPath() {
	r := c.rules
	var dirs []string
	starts := []string{r.Workspace}
	if r.Repo != nil {
		starts = append(starts, r.Repo.Top)
	}
	path, set := r.Account.LookupEnv("PATH")
	if !set {
		return
	}
	for entry := range strings.SplitSeq(path, string(filepath.ListSeparator)) {
		if !filepath.IsAbs(entry) && !strings.HasPrefix(entry, "~") {
			relative := relativeEntry{dir: paths.Join("/", entry), earlier: slices.Clone(dirs)}
			r.relativePath = append(r.relativePath, relative)
		}
		for _, start := range starts {
			dirs = append(dirs, paths.Expand(entry, r.Home, start))
		}
		if !filepath.IsAbs(entry) {
			dirs = append(dirs, paths.Expand(entry, r.Home, paths.Canonical(".")))
		}
	}
	r.searchPath = slices.Compact(dirs)
}

// protectPrograms needs settled rules, and reports whether they must be settled again.
func (c *compiler) protectPrograms() (marked bool) {
	r := c.rules
	var fixed []string // the directories so far that a command cannot change
	for _, dir := range r.searchPath {
		resolved, links, err := c.resolver.Resolve(dir)
		for _, link := range links {
			// Or the command could point it at a directory of its own.
			if r.At(link.Path).WritesHost() {
				c.marks[link.Path] |= markProtect
				marked = true
			}
		}
		if err != nil || !r.At(resolved).WritesHost() {
			fixed = append(fixed, dir)
			continue
		}
		marked = true
		for _, name := range corePrograms {
			c.protectProgram(resolved, name)
		}
		for _, name := range otherPrograms {
			// A stray colon at the end of PATH must not take names such as env from the top of a project.
			if resolved != r.Workspace || !foundIn(fixed, name) {
				c.protectProgram(resolved, name)
			}
		}
	}
	return marked
}

func foundIn(dirs []string, name string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		info, err := os.Stat(dir + "/" + name)
		return err == nil && info.Mode().IsRegular() && info.Mode()&0o001 != 0
	})
}

func (c *compiler) protectProgram(dir, name string) {
	endings := windowsEndings[:1]
	if runtime.GOOS == "windows" {
		endings = windowsEndings
	}
	for _, ending := range endings {
		path := paths.Join(dir, name+ending)
		resolved := c.resolve(path)
		if c.resolver.FoundAbsent(dir) || c.resolver.FoundAbsent(resolved) || !paths.IsDir(resolved) {
			c.restrict(path, markProtect)
			continue
		}
		// A directory cannot be run, so it stays writable for as long as it stays one.
		c.marks[path] |= markPinned
	}
}

// Pinned reports whether path is a directory with a program's name, which must not be removed or replaced.
func (r *Rules) Pinned(path string) bool { return r.marks[path]&(markPinned|markWrite) == markPinned }

// ShadowsProgram reports whether a file at path would be run in a program's place once the caller,
// whose PATH has a relative entry, has changed to another directory. No list of names can cover those.
func (r *Rules) ShadowsProgram(path string) bool {
	name := filepath.Base(path)
	if len(r.relativePath) == 0 || !slices.Contains(corePrograms, name) || r.Opened(path) {
		return false
	}
	if strings.Contains(path, "/.git/") {
		return false // a branch can have such a name
	}
	return slices.ContainsFunc(r.relativePath, func(entry relativeEntry) bool {
		named := entry.dir == "/" || strings.HasSuffix(paths.Parent(path), entry.dir)
		return named && !foundIn(entry.earlier, name)
	})
}
