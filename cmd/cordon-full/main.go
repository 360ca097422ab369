// Cordon-full is cordon with its servers and all its backends linked in. Cordon starts it when a command needs one.
package main

import (
	"os"

	_ "github.com/cordon-run/cordon/backend/local/https" // secrets and request rules
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/internal/front/cli"
	"github.com/cordon-run/cordon/internal/front/mcp"
)

func main() {
	full := cli.Full{
		MCP:         mcp.Serve,
		Backend:     newBackend,
		Worker:      work,
		Serve:       serve,
		Console:     serveConsole,
		Postgres:    openPostgres,
		SetUpPython: virtual.SetUpPython,
	}
	os.Exit(full.Main(os.Args[1:]))
}
