package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

type object = map[string]any

// A caller is a program that has started `cordon rpc`.
type caller struct {
	*fixture.Home
	t      *testing.T
	child  *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	last   int
	unread map[int][]event
}

type event struct {
	t     *testing.T
	ID    int
	Event string
	Data  any
}

func newCaller(t *testing.T) *caller {
	t.Helper()
	t.Parallel()
	c := startCaller(t, "cordon", "rpc")
	c.next(0).is("hello", "protocol", "1", "workspace", c.Workspace)
	return c
}

func startCaller(t *testing.T, args ...string) *caller {
	t.Helper()
	c := &caller{Home: newHome(t), t: t, child: exec.Command(args[0], args[1:]...), unread: map[int][]event{}}
	c.child.Dir, c.child.Env = c.Workspace, append(c.Env(), "GORACE=atexit_sleep_ms=0")
	input, in, err := os.Pipe()
	fixture.Must(t, err)
	out, output, err := os.Pipe()
	fixture.Must(t, err)
	c.child.Stdin, c.child.Stdout = input, output
	fixture.Must(t, c.child.Start())
	_, _ = input.Close(), output.Close()
	c.in, c.out = in, json.NewDecoder(out)
	t.Cleanup(func() {
		_ = in.Close()
		_, _ = io.Copy(io.Discard, out)
		_ = c.child.Wait()
	})
	return c
}

func (c *caller) steer(id int, op string, body object) {
	fmt.Fprintln(c.in, fixture.JSON(object{"id": id, "op": op, "body": body}))
}

// start takes the fields of a call as JSON, in which $OUT and the like are expanded.
func (c *caller) start(op, fields string) (id int) {
	c.last++
	fmt.Fprintf(c.in, "{%s, \"id\": %d, \"op\": %q}\n", strings.ReplaceAll(c.Expand(fields), "\n", " "), c.last, op)
	return c.last
}

func (c *caller) next(id int) (e event) {
	c.t.Helper()
	for len(c.unread[id]) == 0 {
		read := event{t: c.t}
		fixture.Must(c.t, c.out.Decode(&read))
		c.unread[read.ID] = append(c.unread[read.ID], read)
	}
	e, c.unread[id] = c.unread[id][0], c.unread[id][1:]
	return e
}

func (c *caller) do(op, fields string) event {
	c.t.Helper()
	return c.next(c.start(op, fields))
}

func (c *caller) run(command string) event {
	c.t.Helper()
	return c.do("run", `"body": `+fixture.JSON(object{"command": command}))
}

func (c *caller) answer(id int, approved bool) event {
	c.t.Helper()
	c.steer(id, "answer", object{"id": c.next(id).is("approval").at("id"), "approved": approved})
	return c.next(id)
}

// at returns what a path of keys and indices leads to, or "".
func (e event) at(path string) string {
	value := e.Data
	for key := range strings.SplitSeq(path, ".") {
		list, _ := value.([]any)
		fields, _ := value.(object)
		value = fields[key]
		if i, err := strconv.Atoi(key); err == nil && i < len(list) {
			value = list[i]
		}
	}
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// is takes the name, and then paths and their values.
func (e event) is(name string, fields ...string) event {
	e.t.Helper()
	if e.Event != name {
		e.t.Fatalf("the event is %s and not %s: %.1000s", e.Event, name, fixture.JSON(e.Data))
	}
	for i := 0; i < len(fields); i += 2 {
		if got := e.at(fields[i]); got != fields[i+1] {
			e.t.Fatalf("%s is %q and not %q: %.1000s", fields[i], got, fields[i+1], fixture.JSON(e.Data))
		}
	}
	return e
}

func (e event) bytes() string {
	exact, _ := base64.StdEncoding.DecodeString(e.at("base64"))
	return e.at("text") + string(exact)
}

func withID(e event) string { return `"params": {"id": "` + e.at("id") + `"}` }
