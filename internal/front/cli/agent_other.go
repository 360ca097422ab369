//go:build !linux

package cli

import (
	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/agent"
)

func (*app) runAgent(
	_ *cobra.Command, _ *agentFlags, p *agent.Profile, _ []string, _ *session,
) (*cordon.Result, error) {
	return nil, cordon.GatePolicy.Refuse("`cordon init` confines an agent's shell commands",
		"%s can be confined whole only on Linux", p.Name)
}

func (*app) insideAgent() (status int, handled bool) { return 0, false }
