package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/binaries"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// Full holds what only cordon-full links. A command whose part is nil hands over to that binary.
type Full struct {
	MCP func(context.Context, MCPHost) error
	// Backend makes any but the local one.
	Backend     func(stateDir string, settings config.Backends) (cordon.Backend, error)
	Worker      func(context.Context, Worker) error
	Serve       func(context.Context, Serve) error
	Console     func(context.Context, Console) error
	Postgres    func(url, stateDir string, options trail.Options) *trail.Trail
	SetUpPython func(ctx context.Context, stateDir string) (path string, err error)
}

// handOver runs the same command line in cordon-full, and returns only if it cannot.
func (a *app) handOver(cmd *cobra.Command) error {
	dropSpare()
	restoreScheduling()
	return &cordon.Refusal{
		Message: fmt.Sprintf("`%s` needs Cordon's second binary, and %v", cmd.CommandPath(), binaries.HandOver(a.args)),
		Hint:    "install both into one folder, from Cordon's source: go build -o DIR/ ./cmd/...",
	}
}

// handOverAfter is handOver once policy files have been read. The second binary would find a pipe empty.
func (a *app) handOverAfter(cmd *cobra.Command, c *config.Config) error {
	for _, file := range c.Files {
		if info, err := os.Stat(file.Path); err != nil || !info.Mode().IsRegular() {
			return usage(cmd,
				"the policy %s cannot be read twice; name the backend with --backend, or use a regular file", file.Path)
		}
	}
	return a.handOver(cmd)
}

// needsFull reports whether the command line will run something on a backend that this binary lacks.
func (a *app) needsFull(backend string) bool {
	if a.full.Backend != nil || a.command == nil {
		return false
	}
	switch a.command.Name() {
	case "run", "elevate", "replay", "doctor":
		return slices.Contains(config.BackendNames[1:], backend)
	}
	return false
}
