package access

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A relocation is an environment variable that moves a tool's files out of their usual place.
type relocation struct {
	usual    string
	variable string
	// suffix is what the tool adds to the variable's value.
	suffix string
}

var relocations = []relocation{
	{"~/.config", "XDG_CONFIG_HOME", ""},
	{"~/.local/share", "XDG_DATA_HOME", ""},
	{"~/.cache", "XDG_CACHE_HOME", ""},
	{"~/.local/state", "XDG_STATE_HOME", ""},
	{"~/.gradle", "GRADLE_USER_HOME", ""},
	{"~/.composer", "COMPOSER_HOME", ""},
	{"~/.pip/pip.conf", "PIP_CONFIG_FILE", ""},
	{"~/.npmrc", "npm_config_userconfig", ""},
	{"~/.databrickscfg", "DATABRICKS_CONFIG_FILE", ""},
	{"~/.kaggle", "KAGGLE_CONFIG_DIR", ""},
	{"~/.histfile", "HISTFILE", ""},
	{"~/.cache/huggingface", "HF_HOME", ""},
	{"~/.cargo", "CARGO_HOME", ""},
	{"~/.gnupg", "GNUPGHOME", ""},
	{"~/.docker", "DOCKER_CONFIG", ""},
	{"~/.kube", "KUBECONFIG", ""},
	{"~/.aws", "AWS_SHARED_CREDENTIALS_FILE", ""},
	{"~/.config/gh", "GH_CONFIG_DIR", ""},
	{"~/.config/gcloud", "CLOUDSDK_CONFIG", ""},
	{"~/.netrc", "NETRC", ""},
	{"~/.npmrc", "NPM_CONFIG_USERCONFIG", ""},
	{"~/.claude", "CLAUDE_CONFIG_DIR", ""},
	{"~/.claude.json", "CLAUDE_CONFIG_DIR", "/.claude.json"},
	{"~/.codex", "CODEX_HOME", ""},
	{"~/.gemini", "GEMINI_CLI_HOME", "/.gemini"},
	{"~/.config/opencode", "OPENCODE_CONFIG_DIR", ""},
}

// restrictMoved also marks the place to which the caller's environment moves a pattern.
func (c *compiler) restrictMoved(pattern string, m mark) {
	c.restrictAll(pattern, m)
	for _, relocation := range relocations {
		if !paths.Within(pattern, relocation.usual) {
			continue
		}
		rest := relocation.suffix + pattern[len(relocation.usual):]
		for _, dir := range filepath.SplitList(c.rules.Account.Getenv(relocation.variable)) {
			if filepath.IsAbs(dir) && !paths.Within(c.rules.Workspace, filepath.Clean(dir+rest)) {
				c.restrictAll(paths.QuoteGlob(dir)+rest, m)
			}
		}
	}
}

func (c *compiler) restrictAll(pattern string, m mark) {
	homes := c.rules.homes
	if !strings.HasPrefix(pattern, "~") {
		homes = homes[:1]
	}
	for _, home := range homes {
		literal := paths.Expand(pattern, home, c.rules.Workspace)
		if paths.QuoteGlob(pattern) == pattern {
			c.restrictTree(literal, m)
			continue
		}
		glob := paths.Expand(pattern, paths.QuoteGlob(home), paths.QuoteGlob(c.rules.Workspace))
		matches, ok := c.resolver.Glob(glob)
		if !ok {
			const hint = "name a folder, which covers all that is in it, or start the pattern further down"
			c.err = cordon.GatePolicy.Refuse(hint,
				"the patterns up to %q look at more than %d names, or ** at more than %d",
				pattern, paths.MaxGlobbed, paths.MaxWalked)
			return
		}
		if paths.Exists(literal) {
			matches = append(matches, literal)
		}
		for _, match := range matches {
			c.restrictTree(match, m)
		}
	}
}

// restrictTree also protects what the symlinks near the top of a protected directory
// lead to: a hook is often a symlink to a script in the workspace.
func (c *compiler) restrictTree(path string, m mark) {
	resolved := c.restrict(path, m)
	if m != markHide && !c.rules.FoundAbsent(resolved) {
		c.protectLinked(path, 2)
	}
}

func (c *compiler) protectLinked(path string, depth int) {
	const most = 256
	dir, err := os.Open(path + "/.")
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(most)
	for _, entry := range entries {
		switch name := path + "/" + entry.Name(); {
		case entry.Type() == fs.ModeSymlink && !paths.Within(c.rules.Workspace, c.resolve(name)):
			c.restrict(c.resolve(name), markProtect)
			c.protectWay(name)
		case entry.IsDir() && depth > 1:
			c.protectLinked(name, depth-1)
		}
	}
}

// protectWay protects the further symlinks on the way from a symlink that is protected already.
func (c *compiler) protectWay(path string) {
	own := c.resolve(paths.Parent(path)) + "/" + filepath.Base(path)
	_, links, _ := c.resolver.Resolve(path)
	for _, link := range links {
		if link.Path != own {
			c.marks[link.Path] |= markProtect
		}
	}
}

// restrict marks what path leads to, and protects the symlinks on the way so that
// the command cannot point them somewhere else. It returns the place that it marked.
func (c *compiler) restrict(path string, m mark) string {
	resolved, links, err := c.resolver.Resolve(path)
	if err != nil {
		c.marks[paths.Join(c.resolve(paths.Parent(path)), filepath.Base(path))] |= markProtect
		return path
	}
	for _, link := range links {
		c.marks[link.Path] |= markProtect
		if m&(markHide|markMask) != 0 && c.resolve(link.Path) == resolved {
			c.rules.hidingLinks = append(c.rules.hidingLinks, paths.Link{Path: link.Path, Target: resolved})
		}
	}
	// A history file is often a symlink to /dev/null.
	if paths.Parent(resolved) != "/dev" || resolved == "/dev/shm" {
		c.marks[resolved] |= m
	}
	return resolved
}

// LinksToHidden returns the visible symlinks that stand for hidden places, as a dotfile manager makes them.
// A program that saves a secret by renaming puts the file itself there.
func (r *Rules) LinksToHidden() (links []string) {
	for _, link := range r.hidingLinks {
		if r.At(link.Path).ShowsHost() && !r.At(link.Target).Read {
			links = append(links, link.Path)
		}
	}
	return links
}
