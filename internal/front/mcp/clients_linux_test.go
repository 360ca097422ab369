package mcp_test

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	_ "github.com/cordon-run/cordon/internal/front/cli" // so that go test runs this again when the programs change
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// These tests need the source and npm. Those with the Go SDK's client are in
// cmd/cordon-full, which is also run as an ordinary user who has neither.

func TestTheTypeScriptSDK(t *testing.T) {
	modules, bin := fixture.NodeModules(t, "mcp-clients", "testdata/clients"), fixture.Temp(t)
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", bin+"/", "./cmd/...")
	build.Dir, build.Env = "../../..", append(os.Environ(), "CGO_ENABLED=0")
	fixture.Exec(t, build)
	script, err := os.ReadFile("testdata/clients/drive.mjs")
	fixture.Must(t, err)

	// Package sdk is version 1, which always asks for its own newest revision.
	for _, client := range [][2]string{{"client", "2024-11-05"}, {"sdk", "2025-11-25"}, {"client", "2026-07-28"}} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(client[0]+"/"+client[1]+"/"+transport, func(t *testing.T) {
				h := fixture.New(t)
				h.Write("$HOME/client/drive.mjs", string(script))
				fixture.Must(t, os.Symlink(modules, h.Dir+"/client/node_modules"))
				h.Write("$HOME/.agents/skills/demo/SKILL.md", "---\nname: demo\ndescription: A demo\n---\nSteps.\n")
				h.Write("$HOME/.agents/skills/demo/scripts/show.sh", `echo "$@"`)
				h.Sh(bin + "/cordon skill grant demo --yes")

				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute) // only ends a test that hangs
				defer cancel()
				node := exec.CommandContext(ctx, "node", h.Dir+"/client/drive.mjs", client[0], client[1], transport, bin+"/cordon")
				node.Dir, node.Env, node.WaitDelay = h.Workspace, h.Env(), time.Minute
				node.Cancel = func() error { return node.Process.Signal(os.Interrupt) }
				fixture.Exec(t, node)
			})
		}
	}
}
