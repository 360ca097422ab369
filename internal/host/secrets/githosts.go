package secrets

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

var forges = []string{"github.com", "gitlab.com", "bitbucket.org", "codeberg.org"}

// gitConfig is the person's system and global settings.
type gitConfig struct {
	files    []string
	settings []gitrepo.Setting
}

func readGitConfig(person account.Account) (c gitConfig) {
	own, _ := gitrepo.UserFiles(person)
	c.files = append([]string{cmp.Or(person.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")}, own...)
	for _, file := range c.files {
		c.settings = append(c.settings, gitSettings(paths.Canonical(file))...)
	}
	return c
}

// gitSettings has nothing for a file that git could not read either.
func gitSettings(file string) []gitrepo.Setting {
	content, _ := paths.ReadIn(paths.Parent(file), file[strings.LastIndexByte(file, '/')+1:], gitrepo.MaxConfig)
	settings, _ := gitrepo.ParseConfig(content)
	return settings
}

func (c gitConfig) helpers() []gitrepo.Setting {
	return slices.DeleteFunc(slices.Clone(c.settings), func(s gitrepo.Setting) bool {
		return s.Section != "credential" || s.Key != "helper" || s.Value == ""
	})
}

// hasHelperFor may say yes in vain. Git itself chooses the helper.
func (c gitConfig) hasHelperFor(to hosts.Target) bool {
	return slices.ContainsFunc(c.helpers(), func(s gitrepo.Setting) bool {
		named, ok := httpsTarget(s.Subsection)
		return !ok || to.Is(named.String())
	})
}

// httpsTarget returns the host of an HTTPS URL.
func httpsTarget(url string) (hosts.Target, bool) {
	rest, isHTTPS := strings.CutPrefix(url, "https://")
	authority, _, _ := strings.Cut(rest, "/")
	to, err := hosts.ParseTarget(authority[strings.LastIndexByte(authority, '@')+1:])
	to.Port = cmp.Or(to.Port, 443)
	return to, isHTTPS && err == nil
}

// origins returns the ways to write a host in a URL, as git matches them in its settings.
func origins(to hosts.Target) []string {
	if !to.Addr.IsLoopback() {
		return []string{"https://" + strings.TrimSuffix(to.String(), ":443")}
	}
	all := []string{"https://" + to.String()}
	for _, name := range []string{"localhost", "*.localhost", "127.0.0.1", "[::1]"} {
		all = append(all, fmt.Sprintf("https://%s:%d", name, to.Port))
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// gitWords returns the words of a command that names git, and otherwise nothing.
func gitWords(args []string) []string {
	separates := func(r rune) bool { return strings.ContainsRune(" \t\n\"'`;|&()", r) }
	words := strings.FieldsFunc(strings.Join(args, " "), separates)
	isGit := func(word string) bool { return path.Base(word) == "git" || path.Base(word) == "gh" }
	if !slices.ContainsFunc(words, isGit) {
		return nil
	}
	return words
}

// gitHosts returns the hosts that are known to serve git, and that are allowed or, with ahead, may yet be.
// TLS to any other is left alone.
// The workspace's remotes and the command's words only say where to listen: a rule decides whether a login is sent.
func (o Outside) gitHosts(config gitConfig, network cordon.Network, words []string, ahead bool) (found []hosts.Target) {
	add := func(url string, among hosts.List) {
		to, ok := httpsTarget(url)
		if ok && among.Allows(to) && !slices.Contains(found, to) {
			found = append(found, to)
		}
	}
	addRemote := func(url string) {
		to, ok := httpsTarget(url)
		if ok && ahead && o.Rules.CouldGrantHost(to.String()) {
			grantable, _ := hosts.Parse(to.String()) // it has been parsed
			add(url, grantable)
		}
		add(url, o.Rules.Hosts)
	}
	for _, word := range words {
		if strings.HasSuffix(word, ".git") || slices.Contains(words, "clone") {
			addRemote(word)
		}
	}
	if repo := o.Rules.Repo; repo != nil {
		for _, s := range gitSettings(repo.Common + "/config") {
			if s.Section == "remote" && (s.Key == "url" || s.Key == "pushurl") {
				addRemote(s.Value)
			}
		}
	}
	rules := slices.Concat(network.Requests, network.GrantedRequests)
	for _, rule := range rules {
		if strings.HasSuffix(rule, "/"+gitPush) || strings.HasSuffix(rule, "/"+gitFetch) {
			_, place, _ := strings.Cut(rule, " ")
			add("https://"+place, o.Rules.Hosts)
		}
	}
	// A package manager's preset has a forge only for its downloads.
	listed, _ := hosts.Parse(slices.DeleteFunc(slices.Clone(network.Hosts), func(host string) bool {
		return host == hosts.Any || strings.HasPrefix(host, "@") && host != "@github"
	})...)
	for _, s := range config.helpers() {
		add(s.Subsection, listed)
	}
	for _, forge := range forges {
		add("https://"+forge, listed)
	}
	return slices.DeleteFunc(found, func(to hosts.Target) bool { return !config.hasHelperFor(to) })
}
