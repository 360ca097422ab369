package secrets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

const (
	gitPush, gitFetch    = "git-receive-pack", "git-upload-pack"
	gitUser, gitPassword = "cordon", "cordon-stand-in-for-the-git-login"
)

// GitLogins lends git the logins that the person's own credential helpers have.
type GitLogins struct {
	outside Outside
	config  gitConfig
	hosts   []hosts.Target
	// fetchMethod is in the rule that a fetch needs.
	fetchMethod string

	mu sync.Mutex
	// known is by the repository's URL.
	known map[string]gitLogin
}

type gitLogin struct{ user, password string }

// token is the secret half. Some forges take it as the user's name.
func (l gitLogin) token() string {
	if l.password == "" || l.password == "x-oauth-basic" {
		return l.user
	}
	return l.password
}

// FindGitLogins returns nil unless the run can reach a git host for which the person has a helper. It runs nothing.
// If the run asks and its command names git, that includes a host that may be granted in place.
func FindGitLogins(outside Outside, network cordon.Network, cmd cordon.Command, asks bool) *GitLogins {
	if len(outside.Rules.Hosts) == 0 && !asks {
		return nil
	}
	words := gitWords(cmd.Args)
	ahead := asks && len(words) > 0
	if len(outside.Rules.Hosts) == 0 && !ahead {
		return nil
	}
	g := &GitLogins{outside: outside, config: readGitConfig(outside.Rules.Account), fetchMethod: "POST"}
	if len(g.config.helpers()) == 0 {
		return nil
	}
	g.hosts = slices.DeleteFunc(outside.gitHosts(g.config, network, words, ahead), func(to hosts.Target) bool {
		return g.hasLoginInside(to, network, cmd.Env)
	})
	if len(g.hosts) == 0 {
		return nil
	}
	// Such a preset has the POST of every repository, and must not open the private ones.
	if slices.ContainsFunc(slices.Concat(network.Hosts, network.Requests, network.GrantedRequests), hosts.IsDownloadPreset) {
		g.fetchMethod = "*"
	}
	g.known = map[string]gitLogin{}
	return g
}

// PushRule returns the rule under which a push to a URL at a host would get the person's login, or "".
func PushRule(outside Outside, network cordon.Network, env []string, url string, at hosts.Target) string {
	to, ok := httpsTarget(url)
	authority, repository, _ := strings.Cut(strings.TrimPrefix(url, "https://"), "/")
	user, _, hasUser := strings.Cut(authority, "@")
	hasPassword := hasUser && strings.Contains(user, ":")
	if !ok || hasPassword || !at.Is(to.String()) {
		return ""
	}
	g := &GitLogins{outside: outside, config: readGitConfig(outside.Rules.Account)}
	push := hosts.Request{Method: "POST", To: to, Path: "/" + strings.TrimSuffix(repository, "/") + "/" + gitPush}
	if push.Check() != nil || !g.config.hasHelperFor(to) || g.hasLoginInside(to, network, env) {
		return ""
	}
	return push.String()
}

// IsPushRule reports whether a rule is one that [PushRule] could return.
func IsPushRule(rule string) bool { return strings.HasSuffix(rule, "/"+gitPush) }

// hasLoginInside reports whether the policy gives the command's own helpers what they need.
func (g *GitLogins) hasLoginInside(to hosts.Target, network cordon.Network, env []string) bool {
	rules := g.outside.Rules
	given := func(name string) bool { return environ.Get(env, name) != "" }
	opened := func(name string) bool {
		path := paths.Canonical(rules.Home + "/" + name)
		return paths.Exists(path) && rules.At(path).ShowsHost() && !rules.IsMasked(path)
	}
	hasGitHubLogin := func() bool { return given("GH_TOKEN") || given("GITHUB_TOKEN") || opened(".config/gh/hosts.yml") }
	return slices.ContainsFunc(g.config.helpers(), func(helper gitrepo.Setting) bool {
		switch {
		case strings.HasPrefix(helper.Value, "store"):
			return opened(".git-credentials") || opened(".config/git/credentials")
		case strings.Contains(helper.Value, "gh auth git-credential"):
			return to.Name == "github.com" && hasGitHubLogin()
		}
		return slices.ContainsFunc(network.Secrets, func(s cordon.Secret) bool { return strings.Contains(helper.Value, s.Name) })
	})
}

// Bindings has one for the whole login, and one for its secret half, which a response may have alone.
func (g *GitLogins) Bindings() []Binding {
	if g == nil {
		return nil
	}
	whole := Binding{Name: "git", StandIn: gitUser + ":" + gitPassword}
	for _, to := range g.hosts {
		whole.Hosts = append(whole.Hosts, to.String())
	}
	whole.Fetch = func(ctx context.Context, use Use) (string, error) {
		login, err := g.loginFor(ctx, use)
		return login.user + ":" + login.password, err
	}
	half := Binding{Name: whole.Name, StandIn: gitPassword, Hosts: whole.Hosts}
	half.Fetch = func(ctx context.Context, use Use) (string, error) {
		login, err := g.loginFor(ctx, use)
		return login.token(), err
	}
	return []Binding{whole, half}
}

// Environment has git answer these hosts with the stand-in, and run none of the person's helpers for them.
func (g *GitLogins) Environment(env []string) []string {
	if g == nil {
		return env
	}
	const helper = "!f() { echo username=" + gitUser + "; echo password=" + gitPassword + "; }; f"
	count, _ := strconv.Atoi(environ.Get(env, "GIT_CONFIG_COUNT"))
	var urls []string
	for _, to := range g.hosts {
		urls = append(urls, origins(to)...)
	}
	for _, url := range urls {
		for _, value := range []string{"", helper} {
			env = environ.Set(env, fmt.Sprint("GIT_CONFIG_KEY_", count), "credential."+url+".helper")
			env = environ.Set(env, fmt.Sprint("GIT_CONFIG_VALUE_", count), value)
			count++
		}
	}
	return environ.Set(env, "GIT_CONFIG_COUNT", strconv.Itoa(count))
}

// gitCall returns the repository's path and the service, if a request is part of a fetch or a push.
func gitCall(use Use) (repository, service string, ok bool) {
	for _, service := range []string{gitPush, gitFetch} {
		repository, ok = strings.CutSuffix(use.Request.Path, "/"+service)
		if ok && use.Request.Method == "POST" {
			return repository, service, true
		}
		repository, ok = strings.CutSuffix(use.Request.Path, "/info/refs")
		if ok && use.Request.Method == "GET" && use.Service == service {
			return repository, service, true
		}
	}
	return "", "", false
}

// loginFor asks the helpers only once a rule names the repository and the service.
func (g *GitLogins) loginFor(ctx context.Context, use Use) (gitLogin, error) {
	repository, service, ok := gitCall(use)
	if !ok {
		return gitLogin{}, errors.New("that is only for a fetch or a push")
	}
	rule := hosts.Request{Method: "POST", To: use.Request.To, Path: repository + "/" + service}
	if service == gitFetch {
		rule.Method = g.fetchMethod
	}
	if !use.Require(rule.String()) {
		return gitLogin{}, fmt.Errorf("a person has to approve the request '%s'", rule)
	}

	url := "https://" + use.Authority + repository
	g.mu.Lock()
	defer g.mu.Unlock()
	if login, ok := g.known[url]; ok {
		return login, nil
	}
	login, err := g.askHelpers(ctx, url)
	if err == nil {
		g.known[url] = login
	}
	return login, err
}

func (g *GitLogins) askHelpers(ctx context.Context, url string) (login gitLogin, err error) {
	if path := g.plantable(); path != "" {
		return login, fmt.Errorf("the credential helper would run unconfined, and a confined command can change %s", path)
	}
	// With no git directory, it reads no repository's settings.
	output, err := g.outside.Output(ctx, []string{
		"env", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "git", "--git-dir=/dev/null", "credential", "fill",
	}, "url="+url+"\n\n")
	if err != nil {
		return login, fmt.Errorf("no credential helper has a login for %s; use it once outside Cordon", url)
	}
	lines := strings.Split(output, "\n")
	login = gitLogin{environ.Get(lines, "username"), environ.Get(lines, "password")}
	return login, check(login.token())
}

// plantable returns a config file, or a file or program that a helper names, that a command could have written.
func (g *GitLogins) plantable() string {
	// Anew, as git will read what is there now.
	config := readGitConfig(g.outside.Rules.Account)
	files := slices.Concat(config.files, g.outside.namedOnPath("git"))
	separates := func(r rune) bool { return strings.ContainsRune(" \t\n!\"';=<|&()", r) }
	home := g.outside.Rules.Home
	for _, helper := range config.helpers() {
		command := strings.NewReplacer("$HOME", home, "${HOME}", home).Replace(helper.Value)
		for _, word := range strings.FieldsFunc(command, separates) {
			if !strings.Contains(word, "/") {
				files = append(files, g.outside.namedOnPath(word, "git-credential-"+word)...)
			} else if word != "/dev/null" {
				files = append(files, paths.Expand(word, home, home))
			}
		}
	}
	for _, file := range files {
		if g.outside.mayBePlanted(file) {
			return file
		}
	}
	return ""
}
