package boundary

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/sshagent"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/presets"
)

const agentVariable = "SSH_AUTH_SOCK"

// sshLogins lets a command log in to allowed hosts with the keys in the person's agent.
type sshLogins struct {
	proxy *sshagent.Proxy
	// config is the person's, if the command is to see its harmless part.
	config string
}

func knownHostsFiles(person account.Account) []string {
	return []string{person.Home() + "/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"}
}

// bringsSSHLogin reports whether the person knows one of the hosts, and has an agent that the command lacks.
func (b *Boundary) bringsSSHLogin(allowed []string) bool {
	person, names := account.Of(b.spec.Policy.Host), sshagent.Names(allowed)
	hasOwn := b.ssh.proxy == nil && environ.Get(b.spec.Command.Env, agentVariable) != ""
	if len(names) == 0 || hasOwn || !b.lendsLogins() {
		return false
	}
	if access.SocketOf(person.Getenv(agentVariable)) == "" {
		return false
	}
	return len(sshagent.HostKeys(readAll(knownHostsFiles(person)), names)) > 0
}

// compileRulesWithSSH adds the agent's proxy if an allowed host brings a login.
func (b *Boundary) compileRulesWithSSH() (err error) {
	if !b.bringsSSHLogin(b.spec.Policy.Network.Hosts) {
		return b.compileRules()
	}
	person := account.Of(b.spec.Policy.Host)
	b.ssh.proxy, err = sshagent.Listen(paths.Canonical(access.TempDir))
	if err != nil {
		return fmt.Errorf("make a socket for the command's ssh-agent: %w", err)
	}
	b.openSSH(person)
	if err := b.compileRules(); err != nil {
		return err
	}
	if !slices.Contains(b.rules.Sockets, b.ssh.proxy.Socket) {
		return fmt.Errorf("the socket %s has been replaced", b.ssh.proxy.Socket)
	}
	// A command that can write such a file could enter any host's key under an allowed name.
	known := readAll(b.outside().OutOfReach(knownHostsFiles(person)))
	b.ssh.proxy.Serve(person.Getenv(agentVariable), sshagent.HostKeys(known, sshagent.Names(b.spec.Policy.Network.Hosts)))
	return nil
}

// openSSH adds the proxy's socket to the policy, and the files without secrets that ssh needs.
func (b *Boundary) openSSH(person account.Account) {
	preset, _ := presets.Named(presets.SSHAgent)
	needs, policy := preset.Needs(person), b.spec.Policy
	closed := slices.DeleteFunc(slices.Clone(policy.Files.Hide), func(pattern string) bool { return pattern == "~/.ssh" })
	closed = append(closed, policy.Files.Seal...)
	isClosed := func(file string) bool {
		return slices.ContainsFunc(closed, func(pattern string) bool { return access.Closes(policy, pattern, file) })
	}
	files := slices.DeleteFunc(needs.Read, isClosed)
	if config := person.Home() + "/.ssh/config"; slices.Contains(files, config) && !isOpened(policy, config) {
		b.ssh.config = config
	}
	b.spec.Policy = access.Widen(policy, cordon.Grant{Read: files, Sockets: []string{b.ssh.proxy.Socket}})
	b.spec.Policy.Ignore = slices.Concat(policy.Ignore, needs.Ignore)
	b.spec.Command.Env = environ.Set(slices.Clone(b.spec.Command.Env), agentVariable, b.ssh.proxy.Socket)
}

func isOpened(policy cordon.Policy, file string) bool {
	return slices.ContainsFunc(policy.Files.Read, func(entry string) bool {
		return strings.Contains(entry, ".ssh") && access.Closes(policy, entry, file)
	})
}

// harmlessConfig returns what to show in place of the config.
func (s sshLogins) harmlessConfig() string {
	return sshagent.HarmlessConfig(readAll([]string{s.config}))
}

// readAll joins the regular files that can be read.
func readAll(files []string) (text string) {
	const most = 16 << 20
	for _, path := range files {
		file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		content, _ := paths.ReadRegular(file, most)
		_ = file.Close()
		text += string(content) + "\n"
	}
	return text
}
