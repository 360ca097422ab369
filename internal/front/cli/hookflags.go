package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/front/hook"
)

// hookFlags are what init writes into the hook, and the hook into each run.
type hookFlags struct {
	in, policy, wait, workspace string
	strictTemp                  bool
}

func (f *hookFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.in, "in", "", "run every command in the lasting sandbox of this `NAME`, and not in the session's")
	cmd.Flags().StringVar(&f.policy, "policy", "", "a TOML `FILE` to apply over your own config")
	cmd.Flags().StringVar(&f.wait, "wait", "90s", "let an elevation wait in the approvals for this `DURATION`")
}

// launcher takes a relative --policy to start at base.
func (f *hookFlags) launcher(cmd *cobra.Command, base string) (l hook.Launcher, err error) {
	for _, name := range []string{"in", "policy"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return l, usage(cmd, "--%s is empty", name)
		}
	}
	if f.in != "" {
		l.Flags = append(l.Flags, "--in", f.in)
	}
	if f.policy != "" {
		l.Flags = append(l.Flags, "--policy", paths.Expand(f.policy, account.Process().Home(), base))
	}
	if f.workspace != "" {
		l.Workspace = paths.Canonical(f.workspace)
	}
	l.Wait, err = positiveDuration(cmd, "--wait", f.wait)
	if err != nil {
		return l, err
	}
	l.Binary, err = os.Executable()
	return l, err
}
