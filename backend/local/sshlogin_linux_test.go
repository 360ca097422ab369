package local

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// sshAgent starts the person's agent, with one key that is also in ~/.ssh.
func (r *rig) sshAgent() ssh.PublicKey {
	_, key, _ := ed25519.GenerateKey(nil)
	keyring := agent.NewKeyring()
	fixture.Must(r.T, keyring.Add(agent.AddedKey{PrivateKey: key}))
	listener, err := net.Listen("unix", r.Out+"/agent")
	fixture.Must(r.T, err)
	r.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go agent.ServeAgent(keyring, conn) //nolint:errcheck // it ends with the connection
		}
	}()
	r.Setenv("SSH_AUTH_SOCK", r.Out+"/agent")
	block, _ := ssh.MarshalPrivateKey(key, "")
	public, _ := ssh.NewPublicKey(key.Public())
	r.Write("$HOME/.ssh/id_ed25519", string(pem.EncodeToMemory(block)))
	r.Write("$HOME/.ssh/id_ed25519.pub", string(ssh.MarshalAuthorizedKey(public)))
	return public
}

// sshForge takes pushes to $OUT/a.git from one key. It returns its port and its line of known_hosts.
func (r *rig) sshForge(name string, person ssh.PublicKey) (port, known string) {
	_, key, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(key)
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if string(offered.Marshal()) != string(person.Marshal()) {
			return nil, errors.New("another key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(signer)
	port = r.tcp(func(conn *net.TCPConn) {
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for offer := range channels {
			channel, requests, _ := offer.Accept()
			for request := range requests {
				_ = request.Reply(true, nil)
				if request.Type == "exec" {
					receivePack(channel, r.Out+"/a.git")
				}
			}
		}
	})
	return port, "[" + name + "]:" + port + " " + string(ssh.MarshalAuthorizedKey(signer.PublicKey()))
}

func receivePack(channel ssh.Channel, repository string) {
	git := exec.Command("git", "receive-pack", repository)
	git.Stdout = channel
	input, _ := git.StdinPipe()
	go io.Copy(input, channel) //nolint:errcheck // the push would fail
	_ = git.Run()
	_, _ = channel.SendRequest("exit-status", false, []byte{0, 0, 0, byte(git.ProcessState.ExitCode())})
	_ = channel.Close()
}

func TestTheAgentSignsOnlyLoginsToAllowedHosts(t *testing.T) {
	for _, name := range []string{"namespaces", "landlock"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.backend.noNamespaces = name == "landlock"
			person := r.sshAgent()
			port, known := r.sshForge("git.example.com", person)
			otherPort, otherKnown := r.sshForge("other.example.com", person)
			r.Write("$HOME/.ssh/known_hosts", known+otherKnown)
			// ssh finds ~ in /etc/passwd, so it is told where these files are.
			r.Write("$HOME/.ssh/config", "Host forge\n HostName git.example.com\n Port="+port+"\n SetEnv A=FAKEREAL\n"+
				"Host *\n IdentityFile "+r.Dir+"/.ssh/id_ed25519\n IdentitiesOnly yes\n")
			r.Sh(`git init -q --bare $OUT/a.git; git init -q; git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m one`)
			r.policy.Network.Resolve = []string{"*.example.com=127.0.0.1"}
			r.policy.Network.Hosts = []string{"git.example.com:" + port, "*.example.com"}
			const client = `export GIT_SSH_COMMAND="ssh -F $HOME/.ssh/config -o BatchMode=yes -o UserKnownHostsFile=$HOME/.ssh/known_hosts"; `
			other := client + "git push ssh://other.example.com:" + otherPort + "/a.git HEAD:refs/heads/other"

			result := r.works(client + "git push forge:a.git HEAD:refs/heads/new; not ssh-add -L; not ssh-add -D; cat ~/.ssh/config")
			r.expect(!strings.Contains(result.Stdout, "FAKEREAL"), result, "only the harmless settings")
			r.Sh("test -e $OUT/a.git/refs/heads/new && ! grep -rq 'FAKEREAL\\|PRIVATE KEY' " + r.State)
			r.denied("cat ~/.ssh/id_ed25519", "read $HOME/.ssh/id_ed25519")
			result = r.run(other)
			r.expect(strings.Contains(result.Stderr, "Permission denied (publickey"), result, "no login where only a wildcard allows")

			r.policy.Network.Hosts = r.policy.Network.Hosts[:1]
			result, _ = r.asking(other, yes)
			r.expect(len(result.Elevation.Hosts) == 1 && len(result.Elevation.Read) == 0, result, "an offer to run again, and none of a key")

			r.policy.Network.Hosts = append(r.policy.Network.Hosts, "other.example.com:"+otherPort)
			r.works(other)
			r.policy.Files.Write = []string{"~/.ssh/known_hosts"}
			result = r.run(other)
			r.expect(result.ExitCode != 0, result, "no trust in a known_hosts that the command can write")
		})
	}
}
