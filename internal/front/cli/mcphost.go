package cli

import (
	"context"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

// MCPHost is what `cordon mcp` is started with, which no client can change.
// It is declared here so that the light binary links none of the protocol.
type MCPHost struct {
	Version string
	// Workspace is absolute, with no links.
	Workspace string
	// Backend is the name of the one that every run uses.
	Backend string
	// OnCopy is true if that backend does not work on this host's own files.
	OnCopy bool
	// Env is as in [cordon.Command].
	Env []string
	// In, if not empty, names the host's own sandbox, which is the default for every run.
	In string
	// Publish lists the ports that a sandbox may publish.
	Publish []cordon.Port
	// ScriptLimits win over what a skill was granted.
	ScriptLimits cordon.Limits

	// Listen is the address for HTTP, and is empty for stdio. Listening is told the URL.
	Listen, Token string
	Listening     func(url string)

	// Runner has no levels and no approver. It serves where no config applies.
	Runner *runner.Runner
	// Load reads the config as it is now, and returns a runner of the caller's own.
	Load func(context.Context) (*config.Config, *runner.Runner, error)
	// Skills is [skill.Lookup], and finds all if the name is empty.
	Skills func(c *config.Config, name string) (*skill.Set, error)

	// Describe returns a request as a person must see it: escaped, and with all of the grant.
	Describe func(runner.Request) string
	// Person names the user for the audit trail, with the way in which they answered.
	Person func(how string) string
	// PastTime reads a time as --since does.
	PastTime func(text string) (at time.Time, ok bool)
}
