package backendtest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// workspaceTests hold wherever the command runs, and need only a shell.
var workspaceTests = []test{
	{"files, run bits, links and empty folders go in and come back", needs(POSIXHost), func(r *rig) {
		r.Sh(`mkdir -p empty was-folder/sub; echo 'echo ran' >tool; chmod +x tool`)
		r.Sh(`touch was-file was-folder/sub/f; printf '\0\377' >binary; ln -s a.txt link`)
		r.works(`test -d empty && test -x tool && test ! -x a.txt && grep -qx a link &&
			cp binary 'a 🙂' && mkdir -p new/empty && chmod +x a.txt &&
			ln -s tool alias && rm -r was-folder was-file && echo x >was-folder && mkdir was-file`)
		r.Sh(`cmp binary 'a 🙂'; test -d new/empty; test -x a.txt`)
		r.Sh(`test $(readlink alias) = tool; test -f was-folder; test -d was-file`)
	}},
	{"the next run sees what this host has changed", needs(POSIXHost), func(r *rig) {
		r.works("mkdir d && echo x >d/f && echo x >gone")
		r.Sh("rm -r d gone; echo file >d; echo b >a.txt")
		r.works("grep -qx file d && grep -qx b a.txt && test ! -e gone")
	}},
	{"this host's other files stay out of reach", needs(POSIXHost), func(r *rig) {
		r.Sh("ln -s ~/.ssh/id key; ln -s $OUT out")
		const script = "cat $HOME/.ssh/id key; echo x >$OUT/f; echo x >out/g; echo x >../out/h; " +
			"rm $OUT/old.txt; cat a.txt"
		result := r.run(r.shell(r.Expand(script)))
		r.expect(result.Stdout == "a\n", result, "only the workspace's file")
		r.Sh(`test "$(ls $OUT)" = old.txt`)
	}},
	{"a hidden file in the workspace is neither read nor changed", nil, func(r *rig) {
		r.Write("$WS/.env", fixture.FakeKey)
		r.works("grep -q " + fixture.FakeKey + " .env")
		r.policy.Files.Hide = []string{".env"}
		result := r.run(r.shell("ln -s .env link; cat .env || cat link || echo failed; rm link; echo x >.env"))
		r.expect(result.Stdout == "failed\n" && result.Restricted, result, "a failure and a denial")
		r.holds("$WS/.env", fixture.FakeKey)
	}},
	kept("a protected name needs a grant", "echo {} >.mcp.json", "$WS/.mcp.json", func(*rig) {}),
	kept("a git hook needs a grant",
		"echo true >.git/hooks/pre-commit", "$WS/.git/hooks/pre-commit", func(r *rig) { r.Repo() }, POSIXHost),
	kept("a nested repository's hook needs a grant",
		"echo true >sub/.git/hooks/pre-commit", "$WS/sub/.git/hooks/pre-commit",
		func(r *rig) { r.Sh("git init -q sub") }, POSIXHost),
	kept("a read-only workspace needs a grant",
		"echo x >new.txt", "$WS/new.txt", func(r *rig) { r.policy.Mode = cordon.ModeReadOnly }),
	{"a copy below /dev/shm keeps what is written to it", nil, func(r *rig) {
		r.Write("$HOME/copy/old.txt", "copied\n")
		r.policy.Files.Copies = []cordon.Copy{{Path: "/dev/shm/a/b", Source: r.Dir + "/copy"}}
		cmd := r.shell(`cat "$0/old.txt" && echo x >"$0/new.txt"`)
		cmd.Args = append(cmd.Args, "/dev/shm/a/b")
		result := r.run(cmd)
		r.expect(result.Stdout == "copied\n" && result.ExitCode == 0 && len(result.Changed) == 0,
			result, "the copy's file, and no change to the workspace")
		r.holds("$HOME/copy/new.txt", "x\n")
	}},
	{"no connection leaves by default", needs(Programs), func(r *rig) {
		var hits atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
		defer server.Close()
		script := "curl -sf --noproxy '*' " + server.URL
		r.Sh(script)
		result := r.run(r.shell(script))
		r.expect(result.ExitCode == 7 && hits.Load() == 1, result, "no request")
	}},
}

// kept is a write that is a denial and does not reach this host, until it is granted.
func kept(name, script, target string, setUp func(*rig), needs ...Feature) test {
	return test{name, needs, func(r *rig) {
		setUp(r)
		result := r.denied(script, cordon.OpWrite, target)
		r.exists(target, false)
		r.expect(result.Elevation != nil, result, "a proposed grant")
		r.policy = access.Widen(r.policy, *result.Elevation)
		r.works(script)
		r.holds(target, "")
	}}
}

var refusalTests = map[Feature][]test{
	HostFiles: {
		refused("files.read", func(r *rig) { r.policy.Files.Read = []string{r.Out} }),
		refused("files.write", func(r *rig) { r.policy.Files.Write = []string{r.Out} }),
		refused("network.sockets", func(r *rig) { r.policy.Network.Sockets = []string{r.Out + "/s"} }),
	},
	Hosts: {refused("network.hosts", func(r *rig) { r.policy.Network.Hosts = []string{"a.test:1"} })},
}

func refused(field string, ask func(*rig)) test {
	return test{field + " is refused by name", nil, func(r *rig) {
		r.works("true")
		ask(r)
		_, err := r.try(r.Context(), r.shell("touch ran"))
		refusal, ok := errors.AsType[*cordon.Refusal](err)
		if !ok || refusal.Gate != cordon.GatePolicy || !strings.Contains(refusal.Message, field) {
			r.Errorf("got %v", err)
		}
		r.exists("$WS/ran", false)
	}}
}
