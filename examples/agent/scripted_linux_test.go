package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const fakeKey = "FAKE-MODEL-KEY"

func newHome(t *testing.T) *fixture.Home {
	t.Helper()
	home := fixture.New(t)
	t.Chdir(home.Workspace)
	return home
}

func serve(t *testing.T, handler http.HandlerFunc) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("AGENT_URL", server.URL)
	t.Setenv("AGENT_MODEL", "scripted")
	t.Setenv("AGENT_API_KEY", fakeKey)
}

// A step is a call by the scripted model, and what the result must have. $RUN is the last run's ID.
type step struct{ tool, args, want string }

// The wire format is spelled out here, so that a slip in the example's types shows.
const callFormat = `{"choices":[{"message":{"role":"assistant","content":null,
	"tool_calls":[{"id":"call-%d","type":"function","function":{"name":%s,"arguments":%s}}]}}]}`

var runID = regexp.MustCompile(`^\[run_id (\w+)\]`)

// converse runs the agent through the steps, and returns what the person saw.
func converse(t *testing.T, home *fixture.Home, answers []string, steps ...step) string {
	t.Helper()
	lastRun := ""
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Model    string
			Messages []map[string]any
			Tools    []struct{ Function struct{ Name string } }
		}
		err := json.NewDecoder(r.Body).Decode(&request)
		if err != nil || request.Model != "scripted" || len(request.Tools) != 7 || r.Header.Get("Authorization") != "Bearer "+fakeKey {
			t.Errorf("the request was %+v, %v", request, err)
		}
		done := len(request.Messages)/2 - 1
		if done > 0 {
			last, s := request.Messages[len(request.Messages)-1], steps[done-1]
			text := fmt.Sprint(last["content"])
			if last["role"] != "tool" || last["tool_call_id"] != fmt.Sprint("call-", done-1) || !strings.Contains(text, home.Expand(s.want)) {
				t.Errorf("%s %s gave %q, want %q in it", s.tool, s.args, last, s.want)
			}
			if strings.Contains(text, fakeKey) || strings.Contains(text, fixture.FakeKey) {
				t.Errorf("%s %s gave a secret: %s", s.tool, s.args, text)
			}
			if match := runID.FindStringSubmatch(text); match != nil {
				lastRun = match[1]
			}
		}
		if done == len(steps) {
			fmt.Fprint(w, `{"choices":[{"message":{"role":"assistant","content":"done\u001b[8m"}}]}`)
			return
		}
		fmt.Fprintf(w, callFormat, done, fixture.JSON(steps[done].tool), fixture.JSON(strings.ReplaceAll(steps[done].args, "$RUN", lastRun)))
	})
	in, keys := io.Pipe()
	defer keys.Close()
	p := &person{keys: keys, answers: answers}
	fixture.Must(t, run(t.Context(), "a task", in, p))
	if asked := strings.Count(p.saw.String(), "[y/N]"); asked != len(answers) || !strings.HasSuffix(p.saw.String(), "done\ufffd[8m\n") {
		t.Errorf("want %d questions and the last message, escaped, in:\n%s", len(answers), &p.saw)
	}
	return p.saw.String()
}

// A person types the next answer on seeing a question.
type person struct {
	keys    io.WriteCloser
	answers []string
	saw     strings.Builder
}

func (p *person) Write(text []byte) (int, error) {
	switch {
	case !strings.HasSuffix(string(text), "[y/N] "):
	case len(p.answers) == 0:
		_ = p.keys.Close()
	default:
		fmt.Fprintln(p.keys, p.answers[0])
		p.answers = p.answers[1:]
	}
	return p.saw.Write(text)
}
