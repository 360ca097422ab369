package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

const documentFile = "testdata/openapi.json" // a link to docs

// An operation is one of the committed document's.
type operation struct {
	method, path string
	pattern      *regexp.Regexp
	Role         string `json:"x-role"`
	Responses    map[string]struct {
		Content map[string]struct{ Schema *jsonschema.Schema }
	}
}

var (
	operations []*operation
	components map[string]*jsonschema.Schema
	// succeeded has the operations that some test has had a 2xx from.
	succeeded sync.Map
)

func TestMain(m *testing.M) {
	text, _ := os.ReadFile(documentFile)
	var document struct {
		Paths      map[string]map[string]*operation
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	_ = json.Unmarshal([]byte(strings.ReplaceAll(string(text), "#/components/schemas/", "#/$defs/")), &document) // a test says if it is stale
	components = document.Components.Schemas
	for path, methods := range document.Paths {
		for method, o := range methods {
			pattern := regexp.MustCompile(`\{\w+}`).ReplaceAllString(strings.Replace(path, "{path}", ".+", 1), "[^/]+")
			o.method, o.path, o.pattern = strings.ToUpper(method), path, regexp.MustCompile("^"+pattern+"$")
			operations = append(operations, o)
		}
	}
	status := m.Run()
	for _, o := range operations {
		if _, ok := succeeded.Load(o); !ok && status == 0 && flag.Lookup("test.run").Value.String() == "" {
			fmt.Println("no test has used", o.method, o.path)
			defer os.Exit(1)
		}
	}
}

// conform holds an answer to the document, and closes its objects so that a field that is not there shows.
func conform(t *testing.T, a answer, request *http.Request) {
	t.Helper()
	for _, o := range operations {
		if o.method != request.Method || !o.pattern.MatchString(request.URL.Path) {
			continue
		}
		schema := &jsonschema.Schema{Ref: "#/$defs/Error"}
		if a.status < 300 {
			succeeded.Store(o, true)
			media := a.header.Get("Content-Type")
			response, known := o.Responses[strconv.Itoa(a.status)]
			content, gives := response.Content[media]
			if !known || !gives && a.status != http.StatusNoContent {
				t.Errorf("%s %s: the document has no %d with %q", o.method, o.path, a.status, media)
			}
			if schema = content.Schema; schema == nil || media == "text/event-stream" {
				return
			}
		}
		root := (&jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: components}).CloneSchemas()
		closeObjects(root)
		resolved, err := root.Resolve(nil)
		if err == nil {
			err = resolved.Validate(a.value)
		}
		if err != nil {
			t.Errorf("%s %s: %v\n%.500s", o.method, o.path, err, a.body)
		}
	}
}

func closeObjects(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Properties != nil {
		s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	for _, inner := range []map[string]*jsonschema.Schema{s.Properties, s.Defs} {
		for _, one := range inner {
			closeObjects(one)
		}
	}
	for _, one := range append(s.AllOf, s.Items) {
		closeObjects(one)
	}
}

type client struct {
	t *testing.T
	*servertest.Server
	authorization string
	web           *http.Client
}

func as(t *testing.T, s *servertest.Server, tenant, role string) client {
	t.Helper()
	web := &http.Client{Transport: &http.Transport{}}
	t.Cleanup(web.CloseIdleConnections)
	return client{t, s, "Bearer " + s.Token(tenant, role), web}
}

// team returns an agent and an admin of one tenant on a new server.
func team(t *testing.T, adjust ...func(*servertest.Settings)) (agent, admin client) {
	t.Helper()
	s := servertest.Start(t, adjust...)
	return as(t, s, "acme", "agent"), as(t, s, "acme", "admin")
}

func policy(t *testing.T, text string) func(*servertest.Settings) {
	t.Helper()
	return func(s *servertest.Settings) { s.Service.Config = servertest.Config(t, s.Home, s.Home.Expand(text)) }
}

type object = map[string]any

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
	value  any
}

// open takes a route as "GET /path", a body as text or as a value for JSON, and headers as names and values.
func (c client) open(ctx context.Context, route string, body any, headers ...string) (*http.Response, error) {
	text, ok := body.(string)
	if !ok && body != nil {
		text = fixture.JSON(body)
	}
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", c.authorization)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	return c.web.Do(request)
}

func (c client) do(route string, body any, headers ...string) answer {
	c.t.Helper()
	response, err := c.open(c.t.Context(), route, body, headers...)
	if err != nil {
		c.t.Errorf("%s: %v", route, err)
		return answer{t: c.t}
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	a := answer{t: c.t, status: response.StatusCode, header: response.Header, body: string(data)}
	_ = json.Unmarshal(data, &a.value) // conform says if it should have been JSON
	conform(c.t, a, response.Request)
	return a
}

// later does a request beside the test.
func (c client) later(route string, body any, headers ...string) (wait func() answer) {
	done := make(chan answer, 1)
	go func() { done <- c.do(route, body, headers...) }()
	return func() answer { return <-done }
}

func (c client) get(path string) answer {
	c.t.Helper()
	return c.do("GET "+path, nil)
}

func (c client) run(command string, more ...any) answer {
	c.t.Helper()
	return c.do("POST /v1/runs", with(command, more...))
}

func with(command string, more ...any) object {
	body := object{"command": command}
	for i := 0; i < len(more); i += 2 {
		body[more[i].(string)] = more[i+1]
	}
	return body
}

// hold starts a run that goes on until the file "go" is put in its workspace, and returns its id.
func (c client) hold(then string) string {
	c.t.Helper()
	id := c.run("until test -e go; do sleep .01; done; "+then, "async", true).is(202).at("id")
	c.await("/v1/runs/"+id, "status", "running")
	return id
}

func (c client) release() {
	c.t.Helper()
	c.do("PUT /v1/files/go", "").is(200)
}

func (c client) await(path, field, want string) {
	c.t.Helper()
	fixture.Await(c.t, path+" has "+field+" "+want, func() bool { return c.get(path).at(field) == want })
}

// request returns the oldest one that waits, once there is one.
func (c client) request() (a answer) {
	c.t.Helper()
	fixture.Await(c.t, "a request", func() bool { a = c.get("/v1/approvals"); return a.at("0.id") != "" })
	a.value = a.value.([]any)[0]
	return a
}

// at returns what a path of keys and indices leads to, or "". # is a length.
func (a answer) at(path string) string {
	value := a.value
	for key := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		fields, _ := value.(object)
		if i, err := strconv.Atoi(key); err == nil && i < len(list) {
			value = list[i]
		} else if value = fields[key]; key == "#" {
			value = len(list)
		}
	}
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// is takes the status, and then paths and their values.
func (a answer) is(status int, fields ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("the status is %d and not %d: %.1000s", a.status, status, a.body)
	}
	for i := 0; i < len(fields); i += 2 {
		if got := a.at(fields[i]); got != fields[i+1] {
			a.t.Fatalf("%s is %q and not %q: %.1000s", fields[i], got, fields[i+1], a.body)
		}
	}
	return a
}

func (a answer) says(text string) answer {
	a.t.Helper()
	if !strings.Contains(a.body, text) {
		a.t.Fatalf("%q is not in %.1000s", text, a.body)
	}
	return a
}

func (a answer) lacks(text string) answer {
	a.t.Helper()
	if strings.Contains(a.body, text) {
		a.t.Fatalf("%q is in %.1000s", text, a.body)
	}
	return a
}

type event struct {
	answer
	name, id string
}

// stream returns the way to the next event, whose name is "" at the end.
func (c client) stream(route string, body any, headers ...string) (next func() event) {
	c.t.Helper()
	response, err := c.open(c.t.Context(), route, body, append(headers, "Accept", "text/event-stream")...)
	fixture.Must(c.t, err)
	c.t.Cleanup(func() { _ = response.Body.Close() })
	conform(c.t, answer{status: response.StatusCode, header: response.Header}, response.Request)
	lines := bufio.NewReader(response.Body)
	return func() event {
		e := event{answer: answer{t: c.t}}
		for {
			line, err := lines.ReadString('\n')
			switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
			case err != nil || line == "\n" && e.name != "":
				return e
			case field == "event":
				e.name = value
			case field == "id":
				e.id = value
			case field == "data":
				e.body = value
				fixture.Must(c.t, json.Unmarshal([]byte(value), &e.value))
			}
		}
	}
}

func (e event) named(name string, fields ...string) event {
	e.t.Helper()
	if e.is(0, fields...); e.name != name {
		e.t.Fatalf("the event is %q and not %q: %s", e.name, name, e.body)
	}
	return e
}
