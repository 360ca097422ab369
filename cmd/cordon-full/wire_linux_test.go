package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const (
	meta  = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"raw","version":"1"}}}`
)

type response struct {
	ID, Result json.RawMessage
	Error      struct{ Code int }
}

var padding = strings.Repeat("x", 5<<20)

var badMessages = []struct {
	text, id string
	code     int
}{
	{"not json", "null", -32700},
	{"\xff\x00", "null", -32700},
	{`{"jsonrpc":"2.0","id":7,"method":"ping"`, "7", -32700},
	{`{"jsonrpc":"2.0","method":"ping"} trailing`, "null", -32700},
	{strings.Repeat("[", 100000), "null", -32700},
	{"null", "null", -32600},
	{"{}", "null", -32600},
	{"[]", "null", -32600},
	{`[{"jsonrpc":"2.0","id":7,"method":"ping"}]`, "null", -32600},
	{`{"jsonrpc":"1.0","id":"a","method":"ping"}`, `"a"`, -32600},
	{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, "null", -32600},
	{`{"jsonrpc":"2.0","id":7,"method":5}`, "7", -32600},
	{`{"jsonrpc":"2.0","id":7,"method":"ping","params":{"x":"` + padding + `"}}`, "7", -32600},
	{`{"method":"ping","params":{"x":"` + padding + `"},"jsonrpc":"2.0","id":8}`, "8", -32600},
	{`{"method":"ping","params":{"x":"` + padding + `","id":9}}`, "null", -32600},
}

func TestStdioCarriesOnAfterBadMessages(t *testing.T) {
	t.Parallel()
	p := newWorld(t).serve("stdio")
	lines := bufio.NewReader(p.out)
	send := func(text string) (r response) {
		t.Helper()
		_, err := io.WriteString(p.in, text+"\n")
		fixture.Must(t, err)
		line, err := lines.ReadBytes('\n')
		fixture.Must(t, err)
		fixture.Must(t, json.Unmarshal(line, &r))
		return r
	}
	check(t, send("\n  \r\n"+hello+" \r").Result != nil, "the handshake")
	for _, bad := range badMessages {
		r := send(bad.text)
		check(t, r.Error.Code == bad.code && string(r.ID) == bad.id, []any{r, bad.text})
	}
	for _, rest := range []string{
		`"nothing"`, `"tools/call"`, `"tools/call","params":null`, `"tools/call","params":[]`, `"tools/call","params":{"name":"nothing"}`,
		`"tools/call","params":{"name":"list_skills","inputResponses":{"approval":null}}`, `"tools/call","params":{"name":"list_skills","requestState":"x"}`,
	} {
		check(t, send(`{"jsonrpc":"2.0","id":2,"method":`+rest+`}`).Error.Code != 0, rest)
	}
	// Neither a stray response nor a bad notification gets an answer.
	r := send(`{"jsonrpc":"2.0","id":99,"result":{}}` + "\n" + `{"jsonrpc":"2.0","method":"notifications/cancelled","params":5}` + "\n" +
		`{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"echo alive"}}}`)
	contains(t, string(r.Result), `"stdout":"alive\n"`)
}

func (p *process) send(ctx context.Context, method, body string, headers ...string) (status int, header http.Header, text string) {
	r, _ := http.NewRequestWithContext(ctx, method, p.url, strings.NewReader(body))
	headers = append([]string{"Authorization", "Bearer " + p.token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	got, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, nil, err.Error()
	}
	defer got.Body.Close()
	data, _ := io.ReadAll(got.Body)
	return got.StatusCode, got.Header, string(data)
}

func (p *process) touch(ctx context.Context, headers ...string) int {
	status, _, _ := p.send(ctx, http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"echo ran >>f"},`+meta+`}}`,
		append([]string{"Mcp-Protocol-Version", newest, "Mcp-Method", "tools/call", "Mcp-Name", "run_command"}, headers...)...)
	return status
}

func TestHTTPCarriesOnAfterBadMessages(t *testing.T) {
	t.Parallel()
	p := newWorld(t).serve("http")
	for _, bad := range badMessages {
		status, _, text := p.send(t.Context(), http.MethodPost, bad.text)
		var r response
		fixture.Must(t, json.Unmarshal([]byte(text), &r))
		want := 400
		if len(bad.text) > len(padding) {
			want = 413
		}
		check(t, r.Error.Code == bad.code && string(r.ID) == bad.id && status == want, text)
	}
	status, _, text := p.send(t.Context(), http.MethodPost, "")
	check(t, status == 400 && p.touch(t.Context()) == 200, text)
}

func TestHTTPNeedsTheTokenAndItsOwnOrigin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.serve("http")
	for want, cases := range map[int][][]string{
		401: {{"Authorization", ""}, {"Authorization", "Bearer "}, {"Authorization", "Bearer " + fakeToken}, {"Authorization", "Basic " + p.token}},
		403: {{"Host", "rebound.example.test"}, {"Host", "localhost.example.test"}, {"Origin", "http://page.example.test"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}},
	} {
		for _, header := range cases {
			check(t, p.touch(t.Context(), header...) == want, header)
		}
	}
	w.holds("$WS/f", "")
	check(t, p.touch(t.Context(), "Origin", strings.TrimSuffix(p.url, "/mcp")) == 200, "the control")
	w.holds("$WS/f", "ran\n")
}

func TestTheTokenIsOutOfACommandsReach(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write("$WS/token", fakeToken+"\n")
	contains(t, w.connect(usual, nil).run("cat token").Stdout, fakeToken)
	c := w.connect(link{"http", newest}, nil, "--token-file", "token")
	a := c.run("cat token")
	check(t, c.server.token == fakeToken && a.Stdout == "" && a.Restricted && a.Elevation == nil, a.raw)
	check(t, c.try("read_log_file", args{"run_id": a.ID, "path": "token"}).Error != nil, "the log")

	w.env = append(w.env, "CORDON_MCP_TOKEN="+fakeToken)
	c = w.connect(link{"http", newest}, nil, "--env", "CORDON_MCP_TOKEN", "--env", "FAKE_API_TOKEN")
	a = c.run("echo $CORDON_MCP_TOKEN $FAKE_API_TOKEN")
	check(t, c.server.token == fakeToken && a.Stdout == "fake-secret-value\n", a.raw)
}

func TestBadFlagsAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for flags, want := range map[string]string{
		"--listen 0.0.0.0:0": "not a loopback", "--listen 7300": "missing port", "--listen=": "empty", "--token-file a.txt": "goes with --listen",
		"--listen :0 --token-file a.txt": "16 to 1024", "--listen :0 --token-file none": "no such file",
		"--in none": "no sandbox named", "--publish x": "not PORT", "--skills none": "not a folder", "--mode x --json": "mode",
	} {
		cmd := w.command(strings.Fields("mcp " + flags)...)
		var errs strings.Builder
		cmd.Stderr = &errs
		out, _ := cmd.Output()
		check(t, cmd.ProcessState.ExitCode() == 125 && len(out) == 0, flags)
		contains(t, errs.String(), want)
	}
}

func TestACallInASessionEndsWithItsConnectionOrItsSession(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.serve("http")
	_, header, _ := p.send(t.Context(), http.MethodPost, hello)
	session := []string{"Mcp-Session-Id", header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", lastWithSessions}
	sleep := func(ctx context.Context, id string) {
		p.send(ctx, http.MethodPost, `{"jsonrpc":"2.0","id":`+id+`,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"`+w.sleeper()+`","timeout_seconds":3000}}}`, session...)
	}
	ctx, disconnect := context.WithCancel(t.Context())
	defer disconnect()
	go sleep(ctx, "2")
	go sleep(t.Context(), "3")
	w.awaitSleepers(2)
	disconnect()
	w.awaitSleepers(1)
	p.send(t.Context(), http.MethodDelete, "", session...)
	w.awaitSleepers(0)
}

func TestRequestsAreAnsweredAfterTheEndOfInput(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cmd := w.command("mcp")
	cmd.Stdin = strings.NewReader(hello + `
{"jsonrpc":"2.0","id":2,"method":"tools/list"}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"true"}}}
{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"` + w.sleeper() + `","timeout_seconds":3000}}}`)
	out, err := cmd.Output()
	fixture.Must(t, err)
	contains(t, string(out), `"id":1,"result"`, `"id":2,"result"`, `"id":3,"result"`, `"id":4,"result"`, "canceled")
	check(t, w.sleeping() == 0, "the sleeper")
}

func TestAnEmptyFormIsANoAfterInitializeNamedTheNewestRevision(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := printed[struct{ ID string }](w, "run", "-c", appends).ID
	p := w.serve("stdio")
	messages := json.NewDecoder(p.out)
	send := func(text string) (r response) {
		_, err := io.WriteString(p.in, text+"\n")
		fixture.Must(t, err)
		fixture.Must(t, messages.Decode(&r))
		return r
	}
	send(strings.NewReplacer(lastWithSessions, newest, "{}", `{"elicitation":{}}`).Replace(hello))
	form := send(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"request_elevation","arguments":` + fixture.JSON(elevation(id)) + `}}`)
	r := send(`{"jsonrpc":"2.0","id":` + string(form.ID) + `,"result":{"action":"accept","content":{}}}`)
	contains(t, string(r.Result), "which is a no")
	check(t, len(w.waiting()) == 0, w.waiting())
}
