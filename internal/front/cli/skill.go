package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/skill"
	"github.com/cordon-run/cordon/store"
)

// skillFlags say where skills are looked for.
type skillFlags struct {
	policyFlags
	dirs []string
}

func (a *app) skillCommand() *cobra.Command {
	f := &skillFlags{}
	cmd := &cobra.Command{
		Use:   "skill",
		Short: "List, check, grant and run Agent Skills",
		Args:  cobra.NoArgs,
		Long: `List, check, grant and run Agent Skills.

Skills are looked for below .agents/skills and .claude/skills, in the workspace and then in
the home folder. A script runs confined, and only once a person has granted its skill.`,
		Example: `  cordon skill list
  cordon skill grant csv-summary
  cordon skill run csv-summary scripts/summary.py -- sales.csv`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usage(cmd, "choose list, show, check, grant, revoke, run, put or remove")
		},
	}
	cmd.PersistentFlags().StringArrayVar(&f.dirs, "skills", nil, "also look for skills in `DIR`; repeatable")
	_ = cmd.MarkPersistentFlagDirname("skills")
	cmd.AddCommand(
		a.skillListCommand(f),
		a.skillShowCommand(f),
		a.skillCheckCommand(),
		a.skillGrantCommand(f),
		a.skillRevokeCommand(f),
		a.skillRunCommand(f),
		a.skillPutCommand(),
		a.skillRemoveCommand(),
	)
	return cmd
}

// addPlace adds the flags that decide which skills there are.
func (f *skillFlags) addPlace(cmd *cobra.Command) {
	f.addWorkspace(cmd)
	f.addFile(cmd)
}

// skills finds enough of them to answer for a name, and all if it is empty.
func (a *app) skills(cmd *cobra.Command, f *skillFlags, name string) (*skill.Set, *config.Config, error) {
	c, err := a.load(cmd.Context(), &f.policyFlags)
	if err != nil {
		return nil, nil, err
	}
	set, err := a.discover(cmd, f.dirs, c, name)
	return set, c, err
}

func checkSkillDirs(cmd *cobra.Command, dirs []string) error {
	for _, dir := range dirs {
		if dir == "" || !paths.IsDir(paths.Expand(dir, account.Process().Home(), paths.Canonical("."))) {
			return usage(cmd, "--skills: %.200q is not a folder", dir)
		}
	}
	return nil
}

func (a *app) discover(cmd *cobra.Command, dirs []string, c *config.Config, name string) (*skill.Set, error) {
	if err := checkSkillDirs(cmd, dirs); err != nil {
		return nil, err
	}
	return skill.Lookup(cmd.Context(), skill.Sources{
		Workspace: c.Policy.Workspace,
		Home:      account.Process().Home(),
		Dirs:      slices.Concat(dirs, c.SkillDirs),
		Store:     (*store.Store)(a.trail()),
	}, name)
}

func (a *app) skillListCommand(f *skillFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the skills that are found from here",
		Args:    cobra.NoArgs,
		Example: "  cordon skill list\n  cordon skill list --skills ~/team-skills --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, _, err := a.skills(cmd, f, "")
			if err != nil {
				return err
			}
			for _, warning := range set.Warnings {
				notice("%s: %s", textfmt.Line(warning.Path), textfmt.Line(warning.Message))
			}
			return a.print(set.Skills, func(w io.Writer) {
				if len(set.Skills) == 0 {
					fmt.Fprintln(w, "no skill was found below .agents/skills or .claude/skills, here or in the home folder")
					return
				}
				fmt.Fprintln(w, "NAME\tFROM\tDESCRIPTION")
				for _, s := range set.Skills {
					fmt.Fprintf(w, "%s\t%s\t%s\n", textfmt.Word(s.Name), s.Source, textfmt.Shorten(oneLine(s.Description), 80))
				}
			})
		},
	}
	f.addPlace(cmd)
	return cmd
}

func oneLine(text string) string { return textfmt.Line(strings.Join(strings.Fields(text), " ")) }

func (a *app) skillCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check PATH",
		Short:   "Hold a skill to the specification; exit 1 if it departs from it",
		Example: "  cordon skill check .agents/skills/csv-summary",
		Args:    takes(1, "the folder of one skill"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return usage(cmd, "give the folder of one skill")
			}
			report := skill.Check(args[0])
			verdict := paint(os.Stdout, green, "valid")
			if !report.OK {
				a.status, verdict = 1, paint(os.Stdout, red, "invalid")
			}
			return a.print(report, func(w io.Writer) {
				fmt.Fprintf(w, "%s: %s\n", verdict, textfmt.Word(report.Dir))
				rows(w, "  error", lines(report.Errors)...)
				rows(w, "  note", lines(report.Notes)...)
			})
		},
	}
}

func (a *app) skillPutCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "put PATH",
		Short:   "Keep a skill in the database, in place of any of its name",
		Example: "  cordon skill put ./csv-summary",
		Args:    takes(1, "the folder of one skill"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return usage(cmd, "give the folder of one skill")
			}
			c, err := skill.Put(cmd.Context(), (*store.Store)(a.trail()), args[0], person("put"))
			if err != nil {
				return err
			}
			warn(c.Warnings)
			return a.print(c, func(w io.Writer) {
				fmt.Fprintf(w, "stored %s, %s; its scripts need a grant, and stored = true under [skills]\n",
					textfmt.Word(c.Name), plural(c.Files, "file"))
			})
		},
	}
}

func (a *app) skillRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "remove NAME",
		Short:             "Take a skill out of the database",
		Example:           "  cordon skill remove csv-summary",
		Args:              takes(1, "the name of one stored skill"),
		ValidArgsFunction: a.completeSkills(&skillFlags{}),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := skill.Remove(cmd.Context(), (*store.Store)(a.trail()), args[0], person("remove")); err != nil {
				return err
			}
			return a.print(map[string]string{"removed": args[0]}, func(w io.Writer) {
				fmt.Fprintf(w, "removed %s\n", textfmt.Word(args[0]))
			})
		},
	}
}

func warn(warnings []string) {
	for _, line := range some(lines(warnings), 20, 0) {
		notice("%s", line)
	}
}

// completeSkills offers names, and then scripts if the command takes one.
func (a *app) completeSkills(f *skillFlags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (offered []string, _ cobra.ShellCompDirective) {
		set, _, err := a.skills(cmd, f, strings.Join(args[:min(len(args), 1)], ""))
		switch {
		case err != nil || len(args) > 1:
			return nil, cobra.ShellCompDirectiveDefault
		case len(args) == 0:
			for _, s := range set.Skills {
				offered = append(offered, cobra.CompletionWithDesc(s.Name, textfmt.Shorten(oneLine(s.Description), 60)))
			}
		case strings.Contains(cmd.Use, "SCRIPT"):
			if c, err := set.Open(cmd.Context(), args[0]); err == nil {
				offered = lines(c.Scripts)
			}
		}
		return offered, cobra.ShellCompDirectiveNoFileComp
	}
}
