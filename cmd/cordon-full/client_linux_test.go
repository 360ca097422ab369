package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A link is one way in which a client reaches the server.
type link struct{ transport, revision string }

var usual = link{"stdio", newest}

func everyLink(t *testing.T, test func(*world, link)) {
	t.Helper()
	for _, transport := range []string{"stdio", "http"} {
		for _, revision := range []string{oldest, lastWithSessions, newest} {
			t.Run(transport+"/"+revision, func(t *testing.T) {
				t.Parallel()
				test(newWorld(t), link{transport, revision})
			})
		}
	}
}

// A process is a running server.
type process struct {
	*exec.Cmd
	in         io.WriteCloser
	out        io.ReadCloser
	url, token string
}

// serve fails the test if the server does not end cleanly, as after a data race.
func (w *world) serve(transport string, flags ...string) *process {
	w.t.Helper()
	p := &process{Cmd: w.command(append([]string{"mcp"}, flags...)...), token: fakeToken}
	var err error
	p.in, err = p.StdinPipe()
	fixture.Must(w.t, err)
	p.out, err = p.StdoutPipe()
	fixture.Must(w.t, err)
	notices, stderr, err := os.Pipe()
	fixture.Must(w.t, err)
	if p.Stderr = stderr; transport == "http" {
		p.Args = append(p.Args, "--listen", "127.0.0.1:0")
	}
	fixture.Must(w.t, p.Start())
	_ = stderr.Close()
	lines := bufio.NewScanner(notices)
	for transport == "http" && p.url == "" {
		if !lines.Scan() {
			w.t.Fatal("the server ended before it listened")
		}
		if _, token, found := strings.Cut(lines.Text(), "token is "); found {
			p.token = token
		}
		_, p.url, _ = strings.Cut(lines.Text(), "serving MCP at ")
	}
	go func() {
		defer notices.Close()
		_, _ = io.Copy(os.Stderr, notices)
	}()
	w.t.Cleanup(func() {
		if p.ProcessState != nil {
			return
		}
		if _ = p.in.Close(); transport == "http" {
			_ = p.Process.Signal(syscall.SIGTERM)
		}
		fixture.Must(w.t, p.Wait())
	})
	return p
}

func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+p.token)
	return http.DefaultTransport.RoundTrip(r)
}

type client struct {
	*sdk.ClientSession
	t       *testing.T
	server  *process
	outputs map[string]*jsonschema.Resolved
}

func (w *world) connect(l link, options *sdk.ClientOptions, flags ...string) *client {
	w.t.Helper()
	c := &client{t: w.t, server: w.serve(l.transport, flags...), outputs: map[string]*jsonschema.Resolved{}}
	var transport sdk.Transport = &sdk.IOTransport{Reader: io.NopCloser(c.server.out), Writer: c.server.in}
	if l.transport == "http" {
		transport = &sdk.StreamableClientTransport{Endpoint: c.server.url, HTTPClient: &http.Client{Transport: c.server}, MaxRetries: -1}
	}
	var err error
	c.ClientSession, err = sdk.NewClient(&sdk.Implementation{Name: "test-client", Version: "1"}, options).
		Connect(context.Background(), transport, &sdk.ClientSessionOptions{ProtocolVersion: l.revision})
	fixture.Must(w.t, err)
	w.t.Cleanup(func() { _ = c.Close() })
	check(w.t, c.InitializeResult().ProtocolVersion == l.revision, c.InitializeResult())
	for tool, err := range c.Tools(w.t.Context(), nil) {
		fixture.Must(w.t, err)
		var schema jsonschema.Schema
		fixture.Must(w.t, json.Unmarshal([]byte(fixture.JSON(tool.OutputSchema)), &schema))
		c.outputs[tool.Name], err = schema.Resolve(nil)
		fixture.Must(w.t, err)
	}
	return c
}

type args = map[string]any

// An answer has the fields of every tool's result.
type answer struct {
	cordon.Result
	Error                                *cordon.Refusal
	Request                              string `json:"request_id"`
	Next, Sandbox, Tail, Output, Content string
	Running                              bool
	Ended                                *cordon.Result `json:"result"`
	NextOffset                           int            `json:"next_offset"`
	Publish                              []cordon.Port
	Sandboxes                            []cordon.Sandbox

	text, raw string
}

// parse holds every result, a refusal too, to the tool's output schema.
func (c *client) parse(tool string, result *sdk.CallToolResult, err error) (a answer) {
	c.t.Helper()
	fixture.Must(c.t, err)
	a.raw, a.text = fixture.JSON(result.StructuredContent), result.Content[0].(*sdk.TextContent).Text
	var plain any
	fields := a.raw
	if strings.HasSuffix(tool, "_preview") || tool == "undo_run" { // where that is a count
		fields = strings.Replace(fields, `"changed":`, `"count":`, 1)
	}
	fixture.Must(c.t, errors.Join(json.Unmarshal([]byte(fields), &a), json.Unmarshal([]byte(a.raw), &plain)))
	fixture.Must(c.t, c.outputs[tool].Validate(plain))
	check(c.t, result.IsError == (a.Error != nil), result)
	return a
}

func (c *client) try(tool string, arguments any) answer {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: arguments})
	return c.parse(tool, result, err)
}

func (c *client) call(tool string, arguments any) answer {
	c.t.Helper()
	a := c.try(tool, arguments)
	check(c.t, a.Error == nil, a.Error)
	return a
}

func (c *client) run(command string) answer {
	c.t.Helper()
	return c.call("run_command", args{"command": command})
}

func (c *client) refused(gate cordon.Gate, tool string, arguments any) answer {
	c.t.Helper()
	a := c.try(tool, arguments)
	check(c.t, a.Error != nil && a.Error.Gate == gate, a.raw)
	return a
}

// later makes a call that the test does not wait for.
func (c *client) later(ctx context.Context, params *sdk.CallToolParams) <-chan *sdk.CallToolResult {
	results := make(chan *sdk.CallToolResult, 1)
	go func() {
		result, _ := c.CallTool(ctx, params)
		results <- result
	}()
	return results
}
