package mcp_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/cordon-run/cordon/internal/cli" // so that go test runs this again when the programs change
	"github.com/cordon-run/cordon/internal/fixture"
)

// These tests need the source and npm. Those with the Go SDK's client are in
// cmd/cordon-full, which is also run as an ordinary user who has neither.

func run(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// packages returns a node_modules folder outside the checkout, and installs it once for each lockfile.
func packages(t *testing.T) string {
	t.Helper()
	lock, err := os.ReadFile("testdata/clients/package-lock.json")
	fixture.Must(t, err)
	cache, err := os.UserCacheDir()
	fixture.Must(t, err)
	dir := fmt.Sprintf("%s/cordon-ci/mcp-clients/%.8x", cache, sha256.Sum256(lock))
	if _, err := os.Stat(dir); err != nil {
		fixture.Must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
		fresh := fixture.TempIn(t, filepath.Dir(dir))
		fixture.Must(t, os.CopyFS(fresh, os.DirFS("testdata/clients")))
		install := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		install.Dir = fresh
		run(t, install)
		_ = os.Rename(fresh, dir) // another run may have been first
	}
	return dir + "/node_modules"
}

func TestTheTypeScriptSDK(t *testing.T) {
	modules, bin := packages(t), fixture.Temp(t)
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", bin+"/", "./cmd/...")
	build.Dir, build.Env = "../..", append(os.Environ(), "CGO_ENABLED=0")
	run(t, build)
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
				run(t, node)
			})
		}
	}
}
