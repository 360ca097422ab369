package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

type scriptFlags struct {
	runFlags
	json, dir string
}

func (a *app) skillRunCommand(place *skillFlags) *cobra.Command {
	var f scriptFlags
	cmd := &cobra.Command{
		Use:   "run NAME SCRIPT [--args JSON] [flags] [-- ARG...]",
		Short: "Run a granted skill's script, confined",
		Long: `Run a granted skill's script, confined.

It gets the boundary of "cordon run", and what its skill was granted. It starts in the workspace,
never through a shell, and has 120 s unless the skill, the policy or --timeout says otherwise.`,
		Example: `  cordon skill run csv-summary scripts/summary.py -- sales.csv
  cordon skill run changelog draft.sh --args '{"since": "v1.2", "path": ["cmd", "docs"]}'
  cat sales.csv | cordon skill run csv-summary summary.py --json -- -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); len(args) < 2 || dash >= 0 && dash < 2 {
				return errors.New("give the name of a skill and one of its scripts, and the script's arguments after --")
			}
			return nil
		},
		ValidArgsFunction: a.completeSkills(place),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.enterSandbox(cmd, &f.runFlags)
			return a.runAndPrint(f.result, f.workspaceDir(), func(s *session) (*cordon.Result, error) {
				return a.runScript(cmd, &f, place.dirs, args, s)
			})
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			return fmt.Errorf("%w; the script's own flags go after --", err)
		}
		return err
	})
	cmd.Flags().StringVar(&f.json, "args", "", "the arguments as `JSON`: a list, or an object of flags")
	cmd.Flags().StringVar(&f.dir, "dir", "",
		"`NAME` of the folder to start in: workspace, skill or script (default: workspace)")
	_ = cmd.RegisterFlagCompletionFunc("dir",
		cobra.FixedCompletions([]string{"workspace", "skill", "script"}, cobra.ShellCompDirectiveNoFileComp))
	f.add(cmd)
	cmd.Flags().Lookup("timeout").Usage = "end the run after this long, such as 30s; 0 is never (default: 120s)"
	return cmd
}

func (a *app) runScript(cmd *cobra.Command, f *scriptFlags, dirs, args []string, s *session) (*cordon.Result, error) {
	if cmd.Flags().Changed("args") && f.json == "" {
		return nil, usage(cmd, "--args is empty")
	}
	script := runner.Script{
		Skill:   args[0],
		Path:    args[1],
		JSON:    f.json,
		In:      runner.Folder(strings.ToLower(f.dir)),
		Preview: f.preview,
	}
	if f.scratch {
		script.Scratch = &runner.Scratch{Keep: f.keep}
	}
	command, c, err := a.prepare(cmd, &f.runFlags, args[2:], s)
	if err != nil {
		return nil, a.runner(nil, nil).RefuseScript(cmd.Context(), script, command, f.workspaceDir(), asRefusal(err))
	}
	set, err := a.discover(cmd, dirs, c, script.Skill)
	if err != nil {
		return nil, err
	}
	if found, _ := set.Find(script.Skill); len(found.Shadows) > 0 {
		notice("%s is used, and not %s of the same name",
			textfmt.Line(cmp.Or(found.Dir, "the stored skill")), textfmt.Line(textfmt.Some(found.Shadows, 3)))
	}
	script.Limits = flaggedLimits(cmd, c.Policy.Limits)
	return set.Run(cmd.Context(), a.runner(c, s), script, command, c.Policy)
}

// flaggedLimits returns those that were set on the command line, which win over the skill's.
func flaggedLimits(cmd *cobra.Command, all cordon.Limits) (l cordon.Limits) {
	const never = 100 * 365 * 24 * time.Hour
	for flag, take := range map[string]func(){
		"timeout":          func() { l.Timeout = cmp.Or(all.Timeout, never) },
		"memory":           func() { l.Memory = all.Memory },
		"max-procs":        func() { l.MaxProcs = all.MaxProcs },
		"max-output":       func() { l.MaxOutput = all.MaxOutput },
		"max-total-output": func() { l.MaxTotalOutput = cmp.Or(all.MaxTotalOutput, math.MaxInt64) },
	} {
		if cmd.Flags().Changed(flag) {
			take()
		}
	}
	return l
}
