package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

// otherCommands returns every command but `cordon run`.
func (a *app) otherCommands() []*cobra.Command {
	commands := []*cobra.Command{
		a.elevateCommand(), a.approvalsCommand(), a.approveCommand(), a.denyCommand(), a.grantsCommand(),
		a.runsCommand(), a.showCommand(), a.tailCommand(), a.replayCommand(), a.exportRunCommand(), a.auditCommand(),
		a.skillCommand(), a.sandboxCommand(),
		a.consoleCommand(), a.mcpCommand(), a.rpcCommand(),
		a.serveCommand(), a.tokenCommand(), a.workerCommand(), a.virtualCommand(),
		a.policyCommand(), a.trustCommand(), a.doctorCommand(), a.cleanCommand(),
		a.agentCommand(), a.initCommand(), a.hookCommand(),
	}
	return slices.Concat(commands, a.previewCommands(), a.systemCommands())
}

// requireShellName makes `cordon completion` alone a usage error. Cobra would print help and exit 0.
func requireShellName(root *cobra.Command, args []string) {
	root.InitDefaultCompletionCmd(args...)
	completion, _, err := root.Find(args[:1])
	if err != nil {
		return
	}
	completion.RunE = func(cmd *cobra.Command, _ []string) error {
		return usage(cmd, "choose bash, zsh, fish or powershell")
	}
}
