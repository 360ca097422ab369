package virtual_test

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/backendtest"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestConformance(t *testing.T) {
	backendtest.Run(t, func(state string) cordon.Backend { return virtual.New(state, virtual.Options{}) }, backendtest.POSIXHost,
		backendtest.HostFiles, backendtest.Hosts, backendtest.Programs, backendtest.Signals, backendtest.MemoryLimit, backendtest.ProcessLimit)
}

func TestNoOtherSpellingOpensAFile(t *testing.T) {
	home := fixture.New(t)
	home.Write("$WS/.Env", fixture.FakeKey)
	home.Write("$WS/.vscode/old", "")
	policy := home.Policy()
	policy.Files.Hide = []string{".E*"}
	prepared, err := virtual.New(home.State, virtual.Options{}).Prepare(t.Context(), cordon.Command{Args: []string{"bash", "-c", `pwd
		cat .Env .env .Env. ../.ssh/id; mkdir VSCODE~1
		for name in .MCP.json .mcp.json. .mcp.json::\$DATA VSCODE~1/new '.vscode\new' nul ../out/new; do (echo x >"$name"); done
		echo b >>a.txt`}}, policy)
	fixture.Must(t, err)
	defer prepared.Close()
	result, err := prepared.Run(t.Context())
	fixture.Must(t, err)
	changed, _ := os.ReadFile(home.Workspace + "/a.txt")
	if result.Stdout != paths.Rooted(home.Workspace)+"\n" || len(result.Changed) != 1 || string(changed) != "a\nb\n" || !result.Restricted ||
		paths.Exists(home.Workspace+"/.mcp.json") || paths.Exists(home.Workspace+"/.vscode/new") || paths.Exists(home.Out+"/new") {
		t.Errorf("got %s", fixture.JSON(result))
	}
}
