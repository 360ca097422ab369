package access

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/homescan"
)

// toolVariables name what the caller's tools need.
// They are read from the caller and not from the command, as a request must not open anything.
var toolVariables = []string{
	"PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "GOROOT", "GOPATH", "GOCACHE", "GOMODCACHE", "JAVA_HOME",
	"MAVEN_HOME", "GRADLE_HOME", "NVM_DIR", "VOLTA_HOME", "RUSTUP_HOME", "CARGO_TARGET_DIR", "GEM_HOME", "RBENV_ROOT",
	"DOTNET_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache", "SSL_CERT_FILE",
	"SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT",
}

// hideSecrets marks what is hidden in every policy, by rule and not by the policy's own list.
func (c *compiler) hideSecrets(policy cordon.Policy) {
	r := c.rules
	var near nearby
	searched := make(chan struct{})
	go func() {
		defer close(searched)
		near = c.searchNearby(policy)
	}()
	if c.reaches(policy, r.homes...) {
		c.searchHomes()
		c.maskLoginFiles()
	}
	if r.Repo != nil {
		c.maskRepoConfigs(configsWithSecrets(r.Repo.Common, r.Home))
	}
	c.maskSystemFiles()
	<-searched
	for _, path := range near.envFiles {
		c.restrict(path, markHide|markFound)
	}
	c.maskRepoConfigs(near.gitConfigs)
}

// reaches reports whether the policy, or an approval, could let a command read in one of the directories.
// What it opens in the workspace does not count.
func (c *compiler) reaches(policy cordon.Policy, dirs ...string) bool {
	if policy.Files.ReadScope == cordon.ReadAll {
		return true
	}
	opened := slices.Concat(policy.Files.Read, policy.Files.Write, policy.Ceiling.Read, policy.Ceiling.Write)
	for _, path := range opened {
		path = paths.Canonical(c.expand(path))
		overlaps := func(dir string) bool { return paths.Within(path, dir) || paths.Within(dir, path) }
		if !paths.Within(path, c.rules.Workspace) && slices.ContainsFunc(dirs, overlaps) {
			return true
		}
	}
	return false
}

func (c *compiler) searchHomes() {
	r := c.rules
	scan := homescan.Scan{
		Needed: c.needed(),
		Hidden: func(path string) bool { return c.marks[path]&(markHide|markMask|markSeal) != 0 },
	}
	for _, home := range r.homes {
		scan.Home(home)
	}
	for _, relocation := range relocations {
		for _, dir := range filepath.SplitList(r.Account.Getenv(relocation.variable)) {
			moved := paths.Join(dir + relocation.suffix)
			if filepath.IsAbs(dir) && moved != c.expand(relocation.usual) && !r.aboveHome(moved) {
				scan.Moved(moved, strings.TrimPrefix(relocation.usual, "~/"))
			}
		}
	}
	for _, found := range scan.Found {
		switch found.Kind {
		case homescan.Private:
			c.marks[found.Path] |= markPrivate
		case homescan.Mixed:
			c.maskFile(found.Path, found.Format)
		case homescan.Secret:
			if c.resolve(found.Path) != r.Workspace {
				c.restrict(found.Path, markHide|markFound)
			}
		}
	}
}

// needed returns what must stay readable in a home directory whatever its mode. It masks git's own settings on the way.
func (c *compiler) needed() []string {
	r := c.rules
	needed := []string{r.Workspace}
	if r.Repo != nil {
		needed = append(needed, r.Repo.Top, r.Repo.Common)
	}
	configs, others := gitrepo.UserFiles(r.Account)
	for _, path := range configs {
		c.maskGitConfig(path)
	}
	named := slices.Concat(configs, others)
	for _, variable := range toolVariables {
		named = append(named, filepath.SplitList(r.Account.Getenv(variable))...)
	}
	for _, path := range named {
		if !filepath.IsAbs(path) {
			continue
		}
		path = c.resolve(paths.Join(path))
		if !r.isShared(path) {
			needed = append(needed, path)
		}
	}
	return needed
}

// isShared reports whether a directory holds the settings of many programs, so that naming it says nothing about one.
func (r *Rules) isShared(dir string) bool {
	return r.aboveHome(dir) || slices.ContainsFunc(r.homes, func(home string) bool {
		rest, inHome := strings.CutPrefix(dir, home)
		return inHome && slices.Contains(sharedFolders, rest)
	})
}

// opensAround reports whether marks open a program's own directory above path, and with it the private files in it.
// A program that may write there must find again what it has written.
func (r *Rules) opensAround(path string, marks map[string]mark) bool {
	for dir := paths.Parent(path); !r.isShared(dir); dir = paths.Parent(dir) {
		if marks[dir]&(markRead|markWrite) != 0 {
			return true
		}
	}
	return false
}

// holdsPrivate reports whether opening dir would open private files in it.
func (r *Rules) holdsPrivate(dir string) bool {
	return !r.isShared(dir) && slices.ContainsFunc(r.Below(dir), func(n Node) bool { return n.byMode && !n.Read })
}

// HiddenByRule reports whether path is a place that is hidden although the policy does not list it.
func (r *Rules) HiddenByRule(path string) bool {
	return r.marks[path]&(markFound|markPrivate) != 0 && r.At(path).Rule == cordon.RuleHidden
}
