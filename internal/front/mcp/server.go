// Package mcp serves the runner's tools over the Model Context Protocol. It
// translates, and keeps each client inside what the host has fixed.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon/internal/front/cli"
)

type server struct {
	cli.MCPHost
	protocol *sdk.Server

	// life ends with the server, and every run with it.
	life context.Context
	end  context.CancelFunc
	// mu orders new work against the end.
	mu   sync.Mutex
	work sync.WaitGroup

	turns       turns
	parked      parking
	backgrounds backgrounds
	sandboxes   sandboxes
	exchanges   exchanges
}

// Serve returns once ctx has ended or the stdio client has gone, and all that it started is gone too.
func Serve(ctx context.Context, h cli.MCPHost) error {
	s := &server{MCPHost: h, turns: newTurns()}
	s.life, s.end = context.WithCancel(ctx)
	s.sandboxes.init(h)
	s.protocol = sdk.NewServer(&sdk.Implementation{
		Name:    "cordon",
		Title:   "Cordon",
		Version: h.Version,
	}, &sdk.ServerOptions{
		Instructions: s.instructions(),
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	s.addRunTools()
	s.addRecordTools()
	s.addPreviewTools()
	s.addBackgroundTools()
	s.addSandboxTools()
	s.addSkillTools()
	s.addScriptTool()
	defer s.close()
	if h.Listen != "" {
		return s.serveHTTP()
	}
	return s.serveStdio(os.Stdin, os.Stdout)
}

var errEnding = errors.New("the server is ending")

// spawn starts work that the server's end waits for.
func (s *server) spawn(work func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return errEnding
	}
	s.work.Go(work)
	return nil
}

func (s *server) endWork() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.work.Wait()
}

func (s *server) close() {
	s.endWork()
	s.sandboxes.stopAll(context.WithoutCancel(s.life))
}

func (s *server) instructions() string {
	where, reads := "inside a boundary that the operating system enforces", "read all but credentials"
	if s.OnCopy {
		where, reads = "on a copy of the workspace, whose changes come back when a command ends", "read none of the user's other files"
	}
	if s.Backend == "virtual" {
		where += ". Only built-in shell tools and pure Python are there: no git, awk or compilers"
	}
	text := fmt.Sprintf(`Cordon runs shell commands at once, %s. The workspace is %s.
Use run_command for shell work. Unless the user has set it otherwise, a command can write to the workspace and a private /tmp, %s, and reach no network.
A result's "denials" name exactly what was blocked, and "next" says what you can do. Do not work around a denial. If the task needs that access, call request_elevation with the run's id: a person decides, and you cannot decide for them.
A result has up to 1 MiB of each stream, so pass max_output_bytes where output may be long.
list_skills shows the Agent Skills that are installed. Call load_skill before using one.
Every call is a new shell.`, where, s.Workspace, reads)
	if s.sandboxes.unavailable() != nil {
		return text + " This server has no lasting sandboxes and no background runs."
	}
	text += " For a server or a watcher pass background: true, and run what talks to it in the same sandbox."
	if s.In != "" {
		text += fmt.Sprintf("\nCommands run in the user's sandbox %q unless you name another.", s.In)
	}
	if len(s.Publish) > 0 {
		text += "\nstart_sandbox can publish these ports to the user's machine: " + insidePorts(s.Publish) + "."
	}
	return text
}
