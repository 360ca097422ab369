package local

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// privateRegistry serves the files of $OUT/served to those who have realToken, and echoes their login. It returns HOST:PORT.
func (r *rig) privateRegistry() string {
	r.Sh("mkdir $OUT/served")
	files := http.FileServer(http.Dir(r.Out + "/served"))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		login := request.Header.Get("Authorization")
		if _, password, _ := request.BasicAuth(); password != realToken && login != "Bearer "+realToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Echo", login)
		files.ServeHTTP(w, request)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	r.Cleanup(server.Close)
	r.Write("$OUT/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	r.Setenv("SSL_CERT_FILE", r.Out+"/ca.pem")
	host := "repo.example.com:" + fixture.Port(server.Listener)
	r.policy.Network.Resolve = []string{"*.example.com=127.0.0.1"}
	r.policy.Network.Hosts = []string{host}
	return host
}

func withRegistryOnEachTier(t *testing.T, test func(r *rig, host string)) {
	t.Helper()
	for _, name := range []string{"namespaces", "landlock"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.backend.noNamespaces = name == "landlock"
			test(r, r.privateRegistry())
		})
	}
}

// loggedIn checks that the registry took a secret, and that it is nowhere but in its own file.
func (r *rig) loggedIn(result *cordon.Result, name string) {
	r.Helper()
	took := func(q cordon.Request) bool { return q.Status == http.StatusOK && slices.Contains(q.Secrets, name) }
	r.expect(result.ExitCode == 0 && slices.ContainsFunc(result.Requests, took), result, "a login with "+name)
	for _, form := range []string{"FAKEREAL", encode(realToken)[:32], encode("me:" + realToken)[:32]} {
		r.expect(!strings.Contains(fixture.JSON(result), form), result, "no secret")
		r.Sh(fmt.Sprintf(`test -z "$(grep -rls --exclude=.env %s %s $WS)"`, form, r.State))
	}
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestNpmInstallsFromAPrivateRegistry(t *testing.T) {
	withRegistryOnEachTier(t, func(r *rig, host string) {
		r.Write("$OUT/package/package.json", `{"name": "lib", "version": "1.0.0"}`)
		r.Write("$OUT/served/lib", `{"name": "lib", "dist-tags": {"latest": "1.0.0"},
			"versions": {"1.0.0": {"name": "lib", "version": "1.0.0", "dist": {"tarball": "https://`+host+`/lib.tgz"}}}}`)
		r.Sh("cd $OUT; tar czf served/lib.tgz package; echo {} >$WS/package.json")
		settings := "audit=false\nupdate-notifier=false\nfetch-retries=0\nregistry=https://" + host + "/\n//" + host + "/:"
		const install = "env; cat ~/.npmrc; npm install --cache $PWD/cache lib; rm -r node_modules/lib cache/_cacache"
		r.Write("$HOME/.npmrc", settings+"_authToken="+realToken)
		r.loggedIn(r.works(install), ".npmrc:_authToken")

		r.Setenv("SSL_CERT_FILE", "")
		r.Write("$HOME/.npmrc", settings+"_password="+encode(realToken)+"\n//"+host+"/:username=me\ncafile="+r.Out+"/ca.pem")
		r.loggedIn(r.works(install), ".npmrc:_password")
	})
}

func TestPipDownloadsFromAPrivateIndex(t *testing.T) {
	withRegistryOnEachTier(t, func(r *rig, host string) {
		r.Write("$OUT/lib-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 1\n")
		r.Write("$OUT/lib-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
		r.Sh(`cd $OUT; mkdir served/lib; touch lib-1.dist-info/RECORD
			/usr/bin/python3 -m zipfile -c served/lib/lib-1-py3-none-any.whl lib-1.dist-info`)
		r.Write("$HOME/.config/pip/pip.conf", "[global]\nindex-url = https://me:"+realToken+"@"+host+"/\n")
		r.loggedIn(r.works(`cat ~/.config/pip/pip.conf; unset ${!PIP_*}
			/usr/bin/python3 -m pip install --disable-pip-version-check --retries 0 --target got lib
			test -d got/lib-1.dist-info`), "pip.conf:index-url")
	})
}

func TestMavenLogsInWhereItsSettingsSayAndNotWhereAPOMDoes(t *testing.T) {
	withRegistryOnEachTier(t, func(r *rig, host string) {
		const model, parent = "<project><modelVersion>4.0.0</modelVersion>", "<groupId>g</groupId><artifactId>p</artifactId><version>1</version>"
		r.Write("$OUT/served/g/p/1/p-1.pom", model+parent+"<packaging>pom</packaging></project>")
		source := "<id>corp</id><url>https://" + host + "/</url>"
		r.Write("$WS/pom.xml", model+"<parent>"+parent+"</parent><artifactId>a</artifactId>"+
			"<repositories><repository>"+source+"</repository></repositories></project>")
		servers := "<settings><servers><server><id>corp</id><username>me</username><password>" + realToken + "</password></server></servers>"
		r.Write("$HOME/.m2/settings.xml", servers+"<mirrors><mirror>"+source+"<mirrorOf>*</mirrorOf></mirror></mirrors></settings>")
		r.loggedIn(r.works(`cat ~/.m2/settings.xml
			MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -q -s ~/.m2/settings.xml -Dmaven.repo.local=got validate`), "settings.xml:MAVEN_CORP")

		r.Write("$HOME/.m2/settings.xml", servers+"</settings>")
		get := `curl -si -u "me:$(sed 's/.*<password>//; s/<.*//' ~/.m2/settings.xml)" https://` + host
		r.works(get + " --cacert $OUT/ca.pem | grep '^HTTP.* 401'")
		r.policy.Network.Secrets = []cordon.Secret{{Name: "MAVEN_CORP", Hosts: []string{host}}}
		r.loggedIn(r.works(get), "MAVEN_CORP")
	})
}

func TestAMaskedLoginGoesOnlyToItsHostAlsoOnceThatIsGranted(t *testing.T) {
	withRegistryOnEachTier(t, func(r *rig, host string) {
		other := strings.Replace(host, "repo", "other", 1)
		r.Write("$HOME/.npmrc", "//"+host+"/:_authToken="+realToken+"\n//"+other+"/:_authToken=another-token")
		const get = `curl -sSi -H "Authorization: Bearer $(sed -n 1s/.*=//p ~/.npmrc)" https://`
		r.policy.Network.Hosts = nil
		r.works(`test -z "${DENO_CERT-}"`) // no proxy
		r.policy.Network.Hosts = []string{other}
		r.works(get + other + " | grep '^HTTP.* 401'")

		r.policy.Ceiling.Hosts = []string{host}
		result, questions := r.asking(get+host, yes)
		r.expect(len(questions) == 1, result, "one question")
		r.loggedIn(result, ".npmrc:_authToken")

		r.policy.Ask, r.policy.Network.Hosts = false, []string{host}
		r.loggedIn(r.works(get+host), ".npmrc:_authToken")
		r.policy = access.WithoutLogins(r.policy)
		r.works(get + host + " --cacert $OUT/ca.pem | grep '^HTTP.* 401'")
	})
}

func TestAListedFileIsMaskedAndThePolicyGivesItsHosts(t *testing.T) {
	withRegistryOnEachTier(t, func(r *rig, host string) {
		r.Repo().Write("$WS/.env", "PORT=80\nAPI_KEY="+realToken+"\nURL=https://me:"+realToken+"@"+host+"\n")
		r.policy.Files.Mask = []string{".env"}
		r.works(`. ./.env; test $PORT${API_KEY:0:4} = 80ghp_; curl -si --cacert $OUT/ca.pem $URL | grep '^HTTP.* 401'`)
		r.denied("echo >>.env", "write $WS/.env")
		r.run("cp .env copy; mv copy .env; rm -f .env")
		r.Sh("grep -q FAKEREAL .env")

		r.policy.Network.Secrets = []cordon.Secret{{Name: "API_KEY", Hosts: []string{host}}}
		r.loggedIn(r.works(`cat .env; . ./.env; curl -sSfi $URL; curl -sSfi -H "Authorization: Bearer $API_KEY" https://`+host), "API_KEY")

		r.policy.Network.Secrets = nil
		r.Sh("git add -f .env; echo NOTE=private >~/.acmerc; chmod 600 ~/.acmerc; ln -s ~/.acmerc .env.linked")
		r.policy.Files.Mask = []string{".env*"}
		r.denied("cat .env", "read $WS/.env")
		r.denied("cat .env.linked", "read $HOME/.acmerc")
	})
}

func TestGitNeverStoresAMaskedCopy(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		const git = "git -c user.name=a -c user.email=a@a.test "
		r.Repo().Sh("git init -q in; cd in; echo API_KEY=" + realToken + " | tee .env >../.env; git add .env; " + git + "commit -qm env")
		r.policy.Files.Mask = []string{"**/.env*"}
		r.works("grep -q API_KEY=ghp_ .env; echo a >a; git add a; git status")
		for _, command := range []string{"add .env", "add -A", "stash -u"} {
			r.denied(git+command, "read $WS/.env")
		}
		r.denied("cd in; "+git+"commit -qam all", "read $WS/in/.env")

		r.Sh("echo API_KEY=fill-me-in >.env.tracked; git add .env.tracked; " + git + "commit -qm env; cat .env >.env.tracked")
		for _, command := range []string{"commit -qam all", "stash", "checkout -- .", "reset --hard"} {
			result := r.run(git + command)
			r.expect(result.Restricted && result.Denials[0].Target == r.Workspace+"/.env.tracked", result, "the file to be named")
		}
		r.Sh(`test $(cat .env .env.tracked in/.env | grep -c FAKEREAL) = 3 && git -C in show :.env | grep -q FAKEREAL &&
			! git cat-file --batch-all-objects --batch | grep -a API_KEY=ghp_`)

		result := r.run("git update-index --add --cacheinfo 100644,$(cat .env | git hash-object -w --stdin),.env")
		r.expect(strings.Contains(fmt.Sprint(result.Hints), ".env is masked and has been staged"), result, "a hint")
	})
}

func TestWithoutTheProxyAResultSaysWhyALoginWasNotSent(t *testing.T) {
	r := newRig(t)
	host := r.privateRegistry()
	r.Write("$HOME/.npmrc", "//"+host+"/:_authToken="+realToken+"\n")
	inspect.Linked = false
	defer func() { inspect.Linked = true }()
	result := r.works("true")
	r.expect(len(result.Hints) == 0, result, "no hint for a run that leaves the host alone")
	result = r.works("curl -s --cacert $OUT/ca.pem https://" + host)
	hints := fmt.Sprint(result.Hints)
	r.expect(strings.Contains(hints, host+" got no login from .npmrc:_authToken") && strings.Contains(hints, "cordon-full"), result, "a hint")
}
