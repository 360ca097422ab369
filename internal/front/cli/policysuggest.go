package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/config/suggest"
	"github.com/cordon-run/cordon/runner"
)

type suggestFlags struct {
	policyFlags
	since      string
	write, yes bool
}

type suggestReport struct {
	suggest.Suggestion
	TOML string `json:"toml"`
	// Written is the file that was written and trusted, if one was.
	Written string `json:"written,omitempty"`
}

func (a *app) suggestCommand() *cobra.Command {
	var f suggestFlags
	cmd := &cobra.Command{
		Use:     "suggest",
		Short:   "Print the rules that would have spared this workspace's approvals",
		Args:    cobra.NoArgs,
		Example: "  cordon policy suggest\n  cordon policy suggest --since 7d --write",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.suggest(cmd, &f) },
	}
	cmd.Flags().StringVar(&f.since, "since", "", "take only approvals since this `TIME`, such as 7d or '2030-01-31 09:00'")
	cmd.Flags().BoolVar(&f.write, "write", false, "add the rules to cordon.toml, and trust it")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "write without asking")
	f.addWorkspace(cmd)
	return cmd
}

func (a *app) suggest(cmd *cobra.Command, f *suggestFlags) error {
	if f.yes && !f.write {
		return usage(cmd, "--yes is for --write")
	}
	since, err := f.start(cmd)
	if err != nil {
		return err
	}
	c, err := config.Load(config.Sources{Workspace: f.workspaceDir(), Trusted: config.TrustedIn(cmd.Context(), a.trail)})
	if err != nil {
		return err
	}
	var report suggestReport
	report.Suggestion, err = suggest.From(cmd.Context(), a.trail(), c, since)
	if err != nil {
		return err
	}
	report.TOML, err = report.Suggestion.TOML()
	if err != nil {
		return err
	}
	if !a.json {
		fmt.Print(report.TOML)
	}
	if f.write && len(report.Rules) > 0 {
		report.Written, err = a.writeSuggestion(cmd, c, report, f.yes)
	}
	switch {
	case err != nil:
		return err
	case a.json:
		return writeJSON(os.Stdout, report)
	case report.Written != "":
		notice("added %s to %s, and trusted it", plural(len(report.Rules), "rule"), textfmt.Word(report.Written))
	}
	return nil
}

// start returns the zero time if all approvals count.
func (f *suggestFlags) start(cmd *cobra.Command) (time.Time, error) {
	if !cmd.Flags().Changed("since") {
		return time.Time{}, nil
	}
	if start, ok := pastTime(f.since); ok {
		return start, nil
	}
	return time.Time{}, usage(cmd, "--since: %.80q is not a past time, such as 7d, 09:00 or '2020-01-31 09:00'", f.since)
}

// writeSuggestion returns the path of the file. It trusts the bytes that it made, whatever is in the file by then.
func (a *app) writeSuggestion(cmd *cobra.Command, c *config.Config, report suggestReport, yes bool) (string, error) {
	rewrite, err := c.Rewrite(report.Rules)
	if err != nil {
		return "", err
	}
	unseen := a.json || !isTerminal(os.Stdout)
	if !yes && unseen && canAsk() {
		fmt.Fprint(os.Stderr, report.TOML)
	}
	if err := confirmRewrite(cmd, rewrite, yes); err != nil {
		return "", err
	}
	if err := rewrite.Save(); err != nil {
		return "", err
	}
	return rewrite.Path, a.trail().Trust(cmd.Context(), rewrite.Path, rewrite.After)
}

// confirmRewrite lets --yes stand only for what was approved. The file's other rules may be anybody's.
func confirmRewrite(cmd *cobra.Command, rewrite *config.Rewrite, yes bool) error {
	question := "Add the rules to " + textfmt.Word(rewrite.Path) + " and trust it"
	if n := len(rewrite.Untrusted); n > 0 {
		notice("%s is not trusted, and trusting it would also add:", textfmt.Word(rewrite.Path))
		table := newTable(os.Stderr)
		describeRules(table, rewrite.Untrusted)
		_ = table.Flush()
		if yes || !canAsk() {
			return cordon.GateApproval.Refuse("remove them, or accept them with `cordon trust`, and run this again",
				"nothing was written, as %s has %s that you have not trusted", rewrite.Path, plural(n, "rule"))
		}
		question += ", with its " + plural(n, "other rule")
	}
	if yes {
		return nil
	}
	if !canAsk() {
		return cordon.GateApproval.Refuse("a person can run this at a terminal, or add --yes",
			"nothing was written, as there is no terminal to ask at")
	}
	discardInput()
	fmt.Fprint(os.Stderr, paint(os.Stderr, bold, question+"? [y/N] "))
	if !parseAnswer(readLine(cmd.Context()), runner.Request{}).Approved {
		return cordon.GateApproval.Refuse("", "nothing was written")
	}
	return nil
}
