package cli

import "github.com/spf13/cobra"

// agentCommands put an agent's own shell tool behind Cordon.
func (a *app) agentCommands() []*cobra.Command { return nil }
