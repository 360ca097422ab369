package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
)

// socketName is what [ipc.Listen] makes in a directory.
const socketName = "socket"

// A message has one request, a signal for the command that was asked for, or the reply.
type message struct {
	// Command and Elevate come with the three streams.
	Command    *Command    `json:"command,omitempty"`
	Elevate    string      `json:"elevate,omitempty"`
	BeforeTool bool        `json:"before_tool,omitempty"`
	AfterTool  *string     `json:"after_tool,omitempty"`
	Signal     unix.Signal `json:"signal,omitempty"`
	Reply      *Reply      `json:"reply,omitempty"`
	// Files are those that the tool writes.
	Files []string `json:"files,omitempty"`
}

// A Command is shell text to run under the workspace's policy. No field can widen that.
type Command struct {
	Text string `json:"text"`
	Dir  string `json:"dir"`
	// These are the limits that the person has set in the agent.
	ReadOnly bool     `json:"read_only,omitempty"`
	Protect  []string `json:"protect,omitempty"`
	Confirm  bool     `json:"confirm,omitempty"`
	Asked    bool     `json:"asked,omitempty"`
	Warning  string   `json:"warning,omitempty"`
	// TracksDir asks for [Reply.Dir]. ResetReason, if set, is why that must be Dir.
	TracksDir   bool   `json:"tracks_dir,omitempty"`
	ResetReason string `json:"reset_reason,omitempty"`
}

// A Reply ends a request.
type Reply struct {
	Status int `json:"status"`
	// Dir is where the command has ended.
	Dir string `json:"dir,omitempty"`
	// Denials are the agent's own, since it last told of a tool.
	Denials []cordon.Denial `json:"denials,omitempty"`
	Error   string          `json:"error,omitempty"`
}

// relayed are the signals that reach a command from the agent.
var relayed = []os.Signal{
	unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH,
}

// A Client is the end of the channel that is inside. It is the directory of a [Home].
type Client string

// Run has a command run with this process's streams and signals.
func (c Client) Run(ctx context.Context, command Command) (Reply, error) {
	return c.ask(ctx, message{Command: &command}, unix.Stdin, unix.Stdout, unix.Stderr)
}

// Elevate asks a person for the elevation of a run.
func (c Client) Elevate(ctx context.Context, run string) (Reply, error) {
	return c.ask(ctx, message{Elevate: run}, unix.Stdin, unix.Stdout, unix.Stderr)
}

// BeforeTool tells that a tool other than the shell is about to be used. It is confined even if this fails.
func (c Client) BeforeTool(ctx context.Context, files []string) {
	_, _ = c.ask(ctx, message{BeforeTool: true, Files: files})
}

// AfterTool tells that a tool has been used, and returns what it was denied. The shell has no name here.
func (c Client) AfterTool(ctx context.Context, tool string, files []string) []cordon.Denial {
	reply, _ := c.ask(ctx, message{AfterTool: &tool, Files: files})
	return reply.Denials
}

func (c Client) ask(ctx context.Context, request message, streams ...int) (Reply, error) {
	conn, err := ipc.Dial[message](ctx, string(c))
	if err == nil {
		defer conn.Close()
		err = conn.Send(request, streams...)
	}
	if err != nil {
		return Reply{}, fmt.Errorf("`cordon agent` cannot be reached: %w", err)
	}
	if len(streams) > 0 {
		go relaySignals(conn)
	}
	answer, _, err := conn.Receive()
	switch {
	case err != nil || answer.Reply == nil:
		return Reply{}, errors.New("`cordon agent` has ended")
	case answer.Reply.Error != "":
		return Reply{}, errors.New(answer.Reply.Error)
	}
	return *answer.Reply, nil
}

func relaySignals(conn *ipc.Conn[message]) {
	signals := make(chan os.Signal, 8)
	for _, s := range relayed {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	for s := range signals {
		_ = conn.Send(message{Signal: s.(unix.Signal)}) // the reply may be on its way
	}
}
