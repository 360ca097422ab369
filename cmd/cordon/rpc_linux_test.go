package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestRPCRunsAndNamesItsErrors(t *testing.T) {
	c := newCaller(t)
	c.do("run", `"body": {"command": "cat; printenv A >&2; exit 3", "stdin": "in", "env": {"A": "b"}, "model_text": {}}`).
		is("result", "stdout", "in", "text", "in\n[stderr]\nb\n[exit code 3]")
	c.do("run", `"body": {"command": "echo a; echo b >&2; echo c"}, "options": {"merge_output": true}`).
		is("result", "stdout", "a\nb\nc\n")
	c.do("run", `"body": {"args": ["sleep", "600"], "timeout_seconds": 0.1}`).is("result", "status", "timed_out")
	c.run("touch $OUT/f").is("result", "denials.0.op", "write")
	c.do("run", `"body": {"command": "touch $OUT/f"}, "options": {"policy": {"allow_write": ["$OUT"]}}`).
		is("result", "exit_code", "0")
	for _, fields := range []string{
		`"body": {}`, `"body": {"comand": "ls"}`, `"bdy": {}`, `"body": {"command": "ls", "memory_bytes": -1}`,
		`"body": {"command": "ls", "async": true}`, `"body": {"command": "ls"}, "options": {"secret_values": {"LANG": "abcdefg"}}`,
	} {
		c.do("run", fields).is("error")
	}
	c.do("fly", `"body": {}`).is("error", "kind", "bad_input")
	fmt.Fprintln(c.in, "no JSON")
	c.next(0).is("error", "kind", "bad_input")

	c.Write(c.Dir+"/.config/cordon/config.toml", "[tools]\nrun_command = 'blocked'\n")
	c.run("true").is("error", "kind", "refused", "error.gate", "enabled")
	startCaller(t, "cordon", "rpc", "--protocol", "0").next(0).is("error", "kind", "version_mismatch")
}

func TestRPCSaysThatAHostCannotConfine(t *testing.T) {
	t.Parallel()
	program, _ := exec.LookPath("cordon")
	c := startCaller(t, program, "run", "--env", "CORDON_HOME=/tmp/inner", "--", program, "rpc")
	c.next(0).is("hello")
	c.run("true").is("error", "kind", "cannot_confine")
}

func TestRPCStreamsWaitForTheirReaderAlone(t *testing.T) {
	c := newCaller(t)
	content := make([]byte, 1<<20)
	_, _ = rand.Read(content)
	id := c.start("run", `"body": {"command": "cat; touch done"}, "options": {"stream": true, "open_input": true, "window": 1}`)
	c.next(id).is("accepted")
	for piece := range slices.Chunk(content, 100_000) {
		c.steer(id, "input", object{"base64": piece})
	}
	c.steer(id, "input", object{"end": true})
	c.run("test -e done").is("result", "exit_code", "1")
	var got strings.Builder
	for e := c.next(id); e.Event != "result"; e = c.next(id) {
		if e.Event != "consumed" {
			got.WriteString(e.is("stdout").bytes())
			c.steer(id, "ack", object{"bytes": len(e.bytes())})
		}
	}
	if got.String() != string(content) {
		t.Errorf("%d other bytes came back", got.Len())
	}
}

func TestRPCDenialsSignalsAndCancellation(t *testing.T) {
	c := newCaller(t)
	const blocked = `"body": {"command": "touch $OUT/f; exec sleep 600", "denial_events": true}`
	first, second, third := c.start("run", blocked), c.start("run", blocked), c.start("run", blocked)
	for _, id := range []int{first, second, third} {
		c.next(id).is("denial", "target", c.Out+"/f")
	}
	c.steer(first, "signal", object{"signal": "SIGUSR1"})
	c.next(first).is("result", "signal", "SIGUSR1")
	c.steer(second, "cancel", nil)
	c.next(second).is("result", "status", "canceled")
	c.steer(third, "signal", object{"signal": "SIGKILL"})
	c.next(third).is("result", "signal", "SIGKILL")
}

func TestRPCApprovals(t *testing.T) {
	c := newCaller(t)
	const asks = `, "options": {"approvals": "caller"}`
	const inPlace = `"body": {"command": "touch $OUT/f", "ask": true}` + asks
	c.answer(c.start("run", inPlace), false).is("result", "exit_code", "1")
	c.answer(c.start("run", inPlace), true).is("result", "exit_code", "0")

	denied := withID(c.run("touch $OUT/g"))
	c.do("elevate", denied+`, "options": {"approvals": "refuse"}`).is("error", "error.gate", "approval")
	c.answer(c.start("elevate", denied+asks), false).is("error", "error.gate", "approval")
	c.answer(c.start("elevate", denied+asks), true).is("result", "exit_code", "0")

	program, _ := exec.LookPath("cordon")
	id := c.start("elevate", withID(c.run("touch $OUT/h")))
	var request string
	fixture.Await(t, "a request", func() bool {
		request = c.Sh(program + " approvals --json | jq -j '.[0].id // empty'")
		return request != ""
	})
	c.Sh(program + " deny " + request)
	c.next(id).is("error", "error.gate", "approval")

	other := c.Sh(program + " run --json -- touch $OUT/i | jq -j .id")
	c.do("elevate", `"params": {"id": "`+other+`"}`+asks).is("error", "error.gate", "grant")
}

func TestRPCWithdrawsARequestThatIsAnsweredElsewhere(t *testing.T) {
	c := newCaller(t)
	program, _ := exec.LookPath("cordon")
	id := c.start("elevate", withID(c.run("touch $OUT/f"))+`, "options": {"approvals": "caller"}`)
	request := c.next(id).is("approval").at("id")
	c.Sh(program + " deny " + request)
	c.next(id).is("withdrawn", "id", request)
	c.steer(id, "answer", object{"id": request, "approved": true})
	c.next(id).is("error", "error.gate", "approval")
}

func TestRPCFilesAreAsACommandSeesThem(t *testing.T) {
	c := newCaller(t)
	at := func(path string) string { return `"params": {"path": "` + path + `"}` }
	const hi = `, "body": {"base64": "aGk="}`
	large := strings.Repeat("/wD/", 4<<20)
	c.do("putFile", at("/tmp/rpc/large")+`, "body": {"base64": "`+large+`"}`).is("result", "path", "/tmp/rpc/large")
	c.run("wc -c </tmp/rpc/large").is("result", "stdout", "12582912\n")
	if c.do("getFile", at("/tmp/rpc/large")).is("result").at("base64") != large {
		t.Error("the content has changed")
	}
	c.do("putFile", `"params": {"path": "-d/a b", "mode": "0750"}`+hi).is("result", "mode", "0750", "size", "2")
	c.do("listFiles", `"params": {"dir": "-d"}`).is("result", "0.path", "-d/a b", "0.type", "file")
	c.do("getFile", at("-d")).is("error", "kind", "is_directory")
	c.do("deleteFile", at("-d/a b")+`, "options": {"read_only": true}`).is("error", "kind", "refused")
	c.do("deleteFile", at("-d/a b")).is("result")
	c.do("getFile", at("-d/a b")).is("error", "kind", "not_found")

	before := c.run("ln -s ~/.ssh/id key; ln -s $OUT/old.txt old; ln -s a.txt near").at("id")
	c.do("getFile", at("key")).is("error", "kind", "refused")
	c.do("putFile", at("old")+hi).is("error", "kind", "refused")
	original := c.do("getFile", at("near")).is("result").bytes()
	c.do("putFile", at("near")+hi).is("result")
	c.do("diffSpan", `"params": {"since": "`+before+`"}`).is("result", "0.path", "a.txt")
	c.answer(c.start("undoSpan", `"body": {"since": "`+before+`"}, "options": {"confirm": true, "approvals": "caller"}`), true).
		is("result", "state", "open")
	c.run("cat a.txt").is("result", "stdout", original)
}

func TestRPCKeepsAFileWhoseUploadIsCancelled(t *testing.T) {
	c := newCaller(t)
	for _, path := range []string{"kept", fmt.Sprint("/tmp/kept-", os.Getpid())} {
		c.run("echo old >" + path)
		upload := func() int {
			id := c.start("putFile", `"params": {"path": "`+path+`"}, "options": {"open_input": true}`)
			// More than pipes hold, so the transfer has begun once this is consumed.
			c.steer(id, "input", object{"base64": strings.Repeat("/wD/", 1<<20)})
			c.next(id).is("consumed")
			return id
		}
		id := upload()
		c.steer(id, "cancel", nil)
		c.next(id).is("error", "kind", "canceled")
		c.run("wc -c <"+path).is("result", "stdout", "4\n")

		id = upload()
		c.steer(id, "input", object{"end": true})
		c.next(id).is("result")
		c.run("wc -c <"+path+"; rm "+path).is("result", "stdout", "3145728\n")
	}

	// This one fails after it has made the directory.
	c.do("putFile", `"params": {"path": "made/`+strings.Repeat("n", 300)+`"}, "body": {"base64": "aGk="}`).is("error")
	c.do("listFiles", `"params": {"dir": "made"}`).is("error", "kind", "not_found")
}

func TestRPCSuppliesASecretThatTheCommandNeverSees(t *testing.T) {
	c := newCaller(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, fmt.Sprintln(r.Header.Get("Token") == "fake-value-123456"))
	}))
	defer server.Close()
	host := "localhost:" + fixture.Port(server.Listener)
	c.Write(c.Workspace+"/get.sh", `curl -sH "Token: $KEY" `+host+`; env | grep -c fake-value`)
	c.do("startSandbox", `"body": {"name": "dev"}`).is("result")
	for _, sandbox := range []string{"", "dev"} {
		c.do("run", `"body": {"command": "sh get.sh", "secrets": ["KEY"], "sandbox": "`+sandbox+`"},
			"options": {"policy": {"secret": ["KEY@`+host+`"]}, "secret_values": {"KEY": "fake-value-123456"}}`).
			is("result", "stdout", "true\n0\n")
	}
	if found := c.Sh("grep -rsl fake-value-123456 ~/.local/state || true"); found != "" {
		t.Errorf("the value is in %s", found)
	}
}

func TestRPCSkills(t *testing.T) {
	c := newCaller(t)
	for _, dir := range []string{c.Workspace + "/.agents/skills/hi", c.Out + "/hi"} {
		c.Write(dir+"/SKILL.md", "---\nname: hi\ndescription: Greets.\n---\nGreet.\n")
		c.Write(dir+"/scripts/hi.sh", `echo hi "$1"`)
	}
	const named, script = `"params": {"name": "hi"}`, `, "body": {"script": "hi.sh", "args": ["you"]}`
	c.do("listSkills", `"body": {}`).is("result", "0.name", "hi")
	c.do("listSkillFiles", named).is("result", "1", "scripts/hi.sh")
	c.do("getSkillFile", `"params": {"name": "hi", "path": "../hi/none"}`).is("error")
	c.do("runScript", named+script).is("error", "error.gate", "grant")
	grant := named + `, "body": {"digest": "` + c.do("reviewSkill", named).at("digest") + `"}`
	c.do("grantSkill", grant).is("error", "error.gate", "approval")
	grant += `, "options": {"approvals": "caller"}`
	c.answer(c.start("grantSkill", grant), false).is("error", "error.gate", "approval")
	c.answer(c.start("grantSkill", grant), true).is("result")
	c.do("runScript", named+script).is("result", "stdout", "hi you\n")
	c.do("runScript", `"body": {"script": "$OUT/hi/scripts/hi.sh", "args": ["path"]}`).is("result", "stdout", "hi path\n")
}

// The test keeps the input open, as a caller's forked child would.
func TestRPCEndsAllWhenItsCallerIsKilled(t *testing.T) {
	t.Parallel()
	program, _ := exec.LookPath("cordon")
	c := startCaller(t, "sh", "-c", program+" rpc; true")
	seconds := fmt.Sprint("600.", os.Getpid())
	c.do("startSandbox", `"body": {"name": "dev"}`).is("result", "name", "dev")
	left := c.do("run", `"body": {"command": "sleep `+seconds+` &", "sandbox": "dev"}`).is("result", "left", "running")
	c.do("getBackground", withID(left)).is("result", "running", "true")
	c.start("run", `"body": {"args": ["sleep", "`+seconds+`"]}`)
	sleeping := func() string { return c.Sh("pgrep -cxf 'sleep " + seconds + "' || true") }
	fixture.Await(t, "both commands", func() bool { return strings.TrimSpace(sleeping()) == "2" })
	fixture.Must(t, c.child.Process.Kill())
	fixture.Await(t, "their end", func() bool { return strings.TrimSpace(sleeping()) == "0" })
}

func TestRPCIsOutOfACommandsReach(t *testing.T) {
	c := newCaller(t)
	inject := fmt.Sprintf(`echo '{"id": 99, "op": "listSandboxes"}' >/proc/%d/fd/0`, c.child.Process.Pid)
	c.run(inject).is("result", "exit_code", "1")
	c.Sh(inject)
	c.next(99).is("result")
}
