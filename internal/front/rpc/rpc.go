// Package rpc is the local protocol: lines of JSON between a program and its child, `cordon rpc`.
// The program is trusted as the person's command line is. Bodies and events are those of the HTTP API.
package rpc

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

const (
	maxLine = 64 << 20
	// endTimeout bounds the exit, for a caller that reads no more.
	endTimeout = 10 * time.Second
	schemaHint = "docs/openapi.json has the fields"
)

// Host is what the command line provides.
type Host struct {
	Hello api.Hello
	// Env is as in [cordon.Command], and Person names the caller in the audit trail.
	Env    []string
	Person string
	// ScriptLimits win over what a skill was granted.
	ScriptLimits cordon.Limits

	// Runner serves where no config applies.
	Runner *runner.Runner
	// Load reads the config as it is now, and returns a runner of the call's own.
	Load func(context.Context, api.Additions) (*config.Config, *runner.Runner, error)
	// Skills is [skill.Lookup].
	Skills func(c *config.Config, name string) (*skill.Set, error)
	// These return what a person must see.
	Describe      func(runner.Request) string
	DescribeGrant func(*skill.Contents, runner.SkillGrant, *runner.SkillUpdate) string
}

type server struct {
	Host
	// suffix ends the backend's names for this caller's sandboxes.
	suffix  string
	working sync.WaitGroup

	writing sync.Mutex
	out     io.Writer

	mu    sync.Mutex
	calls map[int64]*call
	// offers has the options of each run that can be elevated.
	offers map[string]api.Options
	ending bool
}

type message struct {
	ID    int64  `json:"id"`
	Event string `json:"event"`
	Data  any    `json:"data"`
}

// Serve answers until the input or ctx ends, and then ends the caller's runs and sandboxes.
func Serve(ctx context.Context, host Host, in io.Reader, out io.Writer) {
	s := &server{
		Host:   host,
		suffix: ".rpc-" + trail.NewID(),
		out:    out,
		calls:  map[int64]*call{},
		offers: map[string]api.Options{},
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	s.send(0, "hello", host.Hello)
	go func() {
		defer end()
		s.read(ctx, in)
	}()
	<-ctx.Done()

	s.mu.Lock()
	s.ending = true
	s.mu.Unlock()
	closing, closed := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer closed()
	go func() {
		defer closed()
		s.working.Wait()
		s.stopSandboxes(closing)
	}()
	<-closing.Done()
}

// Refuse writes the one line of a server that cannot start.
func Refuse(out io.Writer, err error) { (&server{out: out}).send(0, "error", explain(err)) }

func (s *server) send(id int64, event string, data any) {
	line, err := json.Marshal(message{id, event, data})
	if err != nil {
		line, _ = json.Marshal(message{id, "error", explain(err)}) // that is plain data
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	_, _ = s.out.Write(append(line, '\n')) // the input's end says that the caller has gone
}

// read never waits for a call or for the output, so a cancellation always gets through.
func (s *server) read(ctx context.Context, in io.Reader) {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		var request api.Call
		err := api.Decode(lines.Bytes(), &request, schemaHint)
		if err != nil {
			request = envelopeOf(lines.Bytes())
		} else {
			err = s.dispatch(ctx, request)
		}
		if err != nil {
			s.reject(request, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		s.send(0, "error", explain(problemf(api.TooLarge, "send large input in pieces", "a line is over 64 MiB")))
	}
}

// envelopeOf finds the call that a bad line is about.
func envelopeOf(line []byte) api.Call {
	var envelope struct {
		ID int64
		Op api.Op
	}
	_ = json.Unmarshal(line, &envelope) // or else the error is for ID zero
	return api.Call{ID: envelope.ID, Op: envelope.Op}
}

// reject ends the call that a bad line is about, so that each call has just one last event.
func (s *server) reject(request api.Call, err error) {
	if c := s.find(request.ID); c != nil {
		c.cancel(rejection{err})
		return
	}
	if controls[request.Op] == nil {
		go s.send(request.ID, "error", explain(err))
	}
}

func (s *server) find(id int64) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[id]
}

func (s *server) dispatch(ctx context.Context, request api.Call) error {
	c := s.find(request.ID)
	control := controls[request.Op]
	switch {
	case control != nil && c == nil:
		return nil // it has just ended
	case control != nil:
		return control(c, request.Body)
	case c != nil || request.ID <= 0:
		return cordon.GateArguments.Refuse("count up from 1", "the id %d is in use, or is not above zero", request.ID)
	}
	operation, known := Operations()[request.Op]
	if !known {
		return cordon.GateArguments.Refuse(schemaHint, "there is no op %.80q", request.Op)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ending {
		c = newCall(ctx, s, request)
		s.calls[request.ID] = c
		s.working.Go(func() { c.perform(operation) })
	}
	return nil
}
