package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/front/hook/settings"
)

type initFlags struct {
	hookFlags
	user, undo, yes, dryRun bool
}

// initialized is what init prints.
type initialized struct {
	Agent   string            `json:"agent"`
	Changes []settings.Change `json:"changes"`
	Applied bool              `json:"applied"`
	Notes   []string          `json:"notes"`
}

func (a *app) initCommand() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init AGENT",
		Short: "Put an agent's shell tool behind Cordon: claude, codex, gemini or opencode",
		Long: `Put an agent's shell tool behind Cordon: claude, codex, gemini or opencode.

It shows the change to the agent's settings for the project in the current folder, and asks.
The agent's other tools, such as those that edit files, are not confined.`,
		Example: `  cordon init claude
  cordon init codex --user --dry-run
  cordon init gemini --in dev --yes
  cordon init claude --undo`,
		Args:      takes(1, "one agent: "+strings.Join(hook.Names(), ", ")),
		ValidArgs: hook.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			setup, err := a.initSetup(cmd, &f, args[0])
			if err != nil {
				return err
			}
			return a.initAgent(cmd, &f, setup)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.user, "user", false, "change your own settings, for every project")
	flags.BoolVar(&f.undo, "undo", false, "remove what init added")
	flags.BoolVarP(&f.yes, "yes", "y", false, "make the change without asking")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only show the change")
	f.add(cmd)
	return cmd
}

func (a *app) initSetup(cmd *cobra.Command, f *initFlags, name string) (s settings.Setup, err error) {
	here := paths.Canonical(".")
	s.Undo, s.State = f.undo, trail.DefaultDir()
	s.Agent, err = hook.Find(name)
	if err != nil {
		return s, usage(cmd, "%v", err)
	}
	if !f.user {
		s.Project = here
		if paths.Within(paths.Canonical(account.Process().Home()), here) {
			return s, cordon.GateArguments.Refuse("change to a project folder, or add --user",
				"%s is the home folder or above it", here)
		}
	}
	s.Launcher, err = f.launcher(cmd, here)
	if err == nil && f.policy != "" && !f.undo {
		_, err = a.load(cmd.Context(), &policyFlags{file: f.policy}) // a bad one would refuse every command
	}
	return s, err
}

func (a *app) initAgent(cmd *cobra.Command, f *initFlags, setup settings.Setup) error {
	changes, err := setup.Plan()
	if err != nil {
		return cordon.GateArguments.Refuse("fix or move that file, and try again", "%v", err)
	}
	pending := slices.ContainsFunc(changes, func(c settings.Change) bool { return c.Diff != "" })
	done := initialized{
		Agent:   setup.Agent.Name,
		Changes: changes,
		Applied: pending && !f.dryRun,
		Notes:   initNotes(setup, changes),
	}
	if !a.json {
		printDiffs(changes)
	}
	if done.Applied {
		if err := a.confirmInit(cmd, f); err != nil {
			return err
		}
		for _, change := range changes {
			if err := change.Apply(); err != nil {
				return &cordon.Refusal{Message: err.Error(), Hint: "running this again finishes what is left"}
			}
		}
	}
	if a.json {
		return writeJSON(os.Stdout, done)
	}
	switch {
	case !pending:
		fmt.Printf("nothing to change in %s\n", textfmt.Word(changes[0].Path))
	case f.dryRun:
		fmt.Println("nothing was changed, as this is a dry run")
	case f.undo:
		fmt.Printf("removed Cordon from these settings of %s\n", setup.Agent.Title)
	default:
		fmt.Printf("set up for new sessions of %s; only its shell tool is confined\n", setup.Agent.Title)
	}
	for _, note := range done.Notes {
		notice("%s", textfmt.Line(note))
	}
	return nil
}

func printDiffs(changes []settings.Change) {
	for _, change := range changes {
		_, diff, _ := strings.Cut(change.Diff, "\n") // its first line only names the file again
		for line := range strings.Lines(textfmt.Lines(diff)) {
			if colour := map[byte]string{'+': green, '-': red}[line[0]]; colour != "" {
				line = paint(os.Stdout, colour, line)
			}
			fmt.Print(line)
		}
	}
}

func (a *app) confirmInit(cmd *cobra.Command, f *initFlags) error {
	if f.yes {
		return nil
	}
	if a.json || !canAsk() {
		return cordon.GateApproval.Refuse("add --yes to make the change, or --dry-run to see it",
			"nothing was changed, as there is nobody to ask")
	}
	fmt.Fprint(os.Stderr, paint(os.Stderr, bold, "Make this change? [y/N] "))
	answer := strings.ToLower(strings.TrimSpace(readLine(cmd.Context())))
	if answer != "y" && answer != "yes" {
		return cordon.GateApproval.Refuse("", "nothing was changed")
	}
	return nil
}
