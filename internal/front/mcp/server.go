// Package mcp serves the runner's tools over the Model Context Protocol. It
// translates, and keeps each client inside what the host has fixed.
package mcp

import (
	"context"
	"errors"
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
	identity := &sdk.Implementation{Name: "cordon", Title: "Cordon", Version: h.Version}
	s.protocol = sdk.NewServer(identity, &sdk.ServerOptions{
		Instructions: s.instructions(),
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	s.addRunTools()
	s.addRecordTools()
	s.addPreviewTools()
	s.addUndoTools()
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
