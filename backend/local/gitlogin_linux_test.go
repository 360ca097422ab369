package local

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// selfSigned also writes the certificate to $OUT/ca.pem.
func (r *rig) selfSigned(names ...string) *tls.Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	fixture.Must(r.T, err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "forge"},
		DNSNames:  names,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	fixture.Must(r.T, err)
	r.Write("$OUT/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
}

// forge serves two private repositories over HTTPS, and makes the first the workspace's remote.
func (r *rig) forge() (host string) { return r.forgeAt("git.example.com") }

func (r *rig) forgeAt(name string) (host string) {
	git, err := exec.LookPath("git")
	fixture.Must(r.T, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + r.Out, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me",
	}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		user, password, _ := request.BasicAuth()
		w.Header().Set("Echo", password)
		if user != "me" || password != realToken {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, request)
	}))
	server.TLS = r.selfSigned("localhost", "*.example.com")
	server.StartTLS()
	r.Cleanup(server.Close)
	r.Setenv("SSL_CERT_FILE", r.Out+"/ca.pem")
	host = name + ":" + fixture.Port(server.Listener)
	r.policy.Network.Resolve, r.policy.Network.Hosts = []string{"*.example.com=127.0.0.1"}, []string{host}
	r.Write("$HOME/.git-credentials", "https://me:"+realToken+"@"+host+"\n")
	r.Sh(`git init -q --bare $OUT/a.git; git init -q --bare $OUT/b.git; git config --global credential.helper store
		git init -q; git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m one
		git remote add forge https://` + host + `/a.git; git config credential.helper '!touch $HOME/ran; :'`)
	return host
}

func TestGitPushesWithThePersonsHelperAfterOneApproval(t *testing.T) {
	for _, name := range []string{"namespaces", "landlock"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.backend.noNamespaces = name == "landlock"
			host := r.forge()
			const push = "GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git push forge HEAD:refs/heads/new"
			r.elevate(r.denied("git fetch forge", "request GET "+host+"/a.git/info/refs"))
			r.works("git fetch forge")
			blocked := r.denied(push, "request GET "+host+"/a.git/info/refs")
			_, remaining := access.SplitDenials(blocked)
			r.expect(len(remaining) == 0, blocked, "a denial that the offer lifts")
			r.Sh("test ! -e $OUT/a.git/refs/heads/new")

			result, questions := r.asking(push+"; env; echo url=https://"+host+" | git credential fill", yes)
			r.expect(len(questions) == 1 && !result.Restricted, result, "one question")
			want := []string{"POST " + host + "/a.git/git-receive-pack"}
			r.expect(slices.Equal(questions[0].Grant.Requests, want), result, fmt.Sprint("a grant of ", want))
			r.expect(strings.Contains(strings.ToLower(result.Stderr), "echo: cordon-stand-in"), result, "the echo to be scrubbed")
			r.expect(!strings.Contains(fixture.JSON(result), "FAKEREAL"), result, "no secret")
			r.Sh("test -e $OUT/a.git/refs/heads/new && test ! -e ~/ran && ! grep -rq FAKEREAL . " + r.State)

			r.policy.Network.GrantedRequests = want
			r.denied("git push https://"+host+"/b.git HEAD:refs/heads/new", "request GET "+host+"/b.git/info/refs")
			result = r.run("curl -s -u cordon:cordon-stand-in-for-the-git-login https://" + host + "/a.git/HEAD")
			r.expect(strings.Contains(result.Stdout, "only for a fetch or a push"), result, "no login for other requests")
		})
	}
}

func TestAPushToAHostThatIsNotAllowedTakesOneApproval(t *testing.T) {
	r := newRig(t)
	host := r.forge()
	r.policy.Network.Hosts = nil
	want := []string{"POST " + host + "/a.git/git-receive-pack"}
	result, questions := r.asking("git push forge HEAD:refs/heads/asked", yes)
	r.expect(len(questions) == 1 && slices.Equal(questions[0].Grant.Requests, want), result, "one question, with the repository")
	r.expect(result.ExitCode == 0 && !result.Restricted, result, "the push to go on in place")

	r.Write("$WS/release", "git push forge HEAD:refs/heads/elevated")
	result, questions = r.asking("sh release", yes)
	r.expect(len(questions) == 1 && len(result.Elevation.Read) == 0, result, "an offer to run again, and none of the logins' file")
	fetch := r.denied("git fetch forge", "connect "+host)
	r.expect(len(fetch.Elevation.Requests) == 0, fetch, "no push in the offer for a fetch")
	r.elevate(r.denied("sh release", "connect "+host))
	r.works("sh release")
	r.Sh("test -e $OUT/a.git/refs/heads/asked && test -e $OUT/a.git/refs/heads/elevated")
}

func TestGitLoginsAreLentOnlyWhereTheyAreNeededAndSafe(t *testing.T) {
	r := newRig(t)
	host := r.forge()
	r.policy.Network.GrantedRequests = []string{"POST " + host + "/a.git/git-upload-pack"}
	r.works("git ls-remote forge")

	cmd := r.command("git ls-remote forge")
	cmd.Secrets = fixedStore("a-tenant's-own")
	result, err := r.try(cmd)
	fixture.Must(t, err)
	r.expect(result.ExitCode != 0 && len(result.Requests) == 0, result, "no login for a run with a store")

	result, err = r.try(r.command("git ls-remote forge"))
	fixture.Must(t, err)
	own := r.policy
	r.policy = access.WithoutLogins(own)
	r.expect(result.ExitCode == 0 && r.run("git ls-remote forge").ExitCode != 0, result, "no login for a tenant")
	r.policy = own

	r.Sh(`printf '#!/bin/sh\ntouch ~/ran' >helper; chmod +x helper; git config --global credential.helper $PWD/helper`)
	result = r.run("git ls-remote forge")
	r.expect(strings.Contains(result.Stderr, "a confined command can change"), result, "the helper to be refused")
	r.Sh(`mkdir ~/bin; ln -s $PWD/helper ~/bin/git-credential-corp; git config --global credential.helper corp`)
	t.Setenv("PATH", r.Dir+"/bin:"+fixture.Path())
	result = r.run("git ls-remote forge")
	r.expect(strings.Contains(result.Stderr, "a confined command can change"), result, "a link on PATH to be refused")
	r.Sh("test ! -e ~/ran")

	r.Sh(`printf '#!/bin/sh\ntouch ~/asked; git-credential-corp' >~/outer; chmod +x ~/outer
		git config --global credential.helper ~/outer`)
	r.run("git ls-remote forge")
	r.Sh("test -e ~/asked && test ! -e ~/ran")

	r.policy.Network.GrantedRequests, r.policy.Network.Hosts = nil, []string{strings.Replace(host, "git", "other", 1)}
	r.works("curl -s --cacert $OUT/ca.pem https://" + r.policy.Network.Hosts[0] + `; test -z "${GIT_CONFIG_COUNT-}"`)
}

func TestARemoteAtLocalhostGetsTheLoginOfThatName(t *testing.T) {
	r := newRig(t)
	host := r.forgeAt("localhost")
	r.policy.Network.GrantedRequests = []string{"POST " + host + "/a.git/git-receive-pack"}
	r.works("git push forge HEAD:refs/heads/new")
}
