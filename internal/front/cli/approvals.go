package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

func (a *app) approvalsCommand() *cobra.Command {
	var watch, popup bool
	cmd := &cobra.Command{
		Use:     "approvals [--watch [ID]]",
		Short:   "List the requests that wait for an answer",
		Example: "  cordon approvals\n  cordon approvals --watch\n  cordon approvals --watch --json",
		Args: func(cmd *cobra.Command, args []string) error {
			if watch {
				return cobra.MaximumNArgs(1)(cmd, args)
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch {
				return a.watch(cmd.Context(), args, popup)
			}
			requests, err := a.runner(nil, nil).Waiting(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(requests, func(w io.Writer) {
				if len(requests) == 0 {
					fmt.Fprintln(w, "no request is waiting")
				}
				for _, request := range requests {
					listRequest(w, request)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "show each request as it comes, and at a terminal ask about it")
	cmd.Flags().BoolVar(&popup, "popup", false, "watch in a window that has opened over the person's typing")
	_ = cmd.Flags().MarkHidden("popup")
	return cmd
}

func listRequest(w io.Writer, request runner.Request) {
	fmt.Fprintf(w, "%s: %s\n", paint(os.Stdout, bold, request.ID), heading(request))
	requestRows(w, os.Stdout, request)
	rows(w, "  with --exact", grantLines(request.Exact, nil)...)
	rows(w, "  answer",
		fmt.Sprintf("cordon approve %s, or cordon deny %[1]s, by %s", request.ID, localTime(request.Expires)))
}

// answered is what approve and deny print.
type answered struct {
	runner.Answer
	Request runner.Request `json:"request"`
}

func (a *app) approveCommand() *cobra.Command {
	var standing standingFlags
	var exact bool
	cmd := &cobra.Command{
		Use:               "approve ID",
		Short:             "Say yes to a waiting request, once or for the workspace",
		Example:           "  cordon approve m4qx\n  cordon approve m4qx --exact\n  cordon approve m4qx --for 8h",
		Args:              takes(1, "the id of one request"),
		ValidArgsFunction: a.completeRequests,
		RunE: func(cmd *cobra.Command, args []string) error {
			until, err := standing.end(cmd)
			if err != nil {
				return err
			}
			return a.answer(cmd, args[0], runner.Answer{Approved: true, Exact: exact, Until: until, By: person("approve")})
		},
	}
	standing.add(cmd)
	cmd.Flags().BoolVar(&exact, "exact", false, "grant only the files that were blocked, and not their folder")
	return cmd
}

func (a *app) denyCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "deny ID",
		Short:             "Say no to a waiting request",
		Example:           "  cordon deny m4qx",
		Args:              takes(1, "the id of one request"),
		ValidArgsFunction: a.completeRequests,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.answer(cmd, args[0], runner.Answer{By: person("deny")})
		},
	}
}

func (a *app) answer(cmd *cobra.Command, id string, answer runner.Answer) error {
	request, err := a.runner(nil, nil).Answer(cmd.Context(), id, answer)
	if err != nil {
		return err
	}
	return a.print(answered{answer, request}, func(w io.Writer) { fmt.Fprintln(w, answerText(request, answer)) })
}

func answerText(request runner.Request, answer runner.Answer) string {
	grant := request.Grant
	if answer.Exact && !request.Exact.Empty() {
		grant = request.Exact
	}
	what := subject(grant, string(request.Kind), string(request.Tool), request.Preview)
	switch {
	case !answer.Approved:
		return "denied " + what
	case grant.Empty():
		return "approved " + what
	case answer.Until.IsZero():
		return "approved " + what + ", once"
	}
	return fmt.Sprintf("approved %s, in %s until %s", what, textfmt.Word(request.Workspace), localTime(answer.Until))
}

// subject says what a request was for.
func subject(grant cordon.Grant, kind, tool string, previewed bool) string {
	onChanges := kind == string(runner.KindApply) || kind == string(runner.KindUndo)
	if onChanges && previewed {
		return "the " + kind + " of a preview"
	}
	if onChanges {
		return "the " + kind + " of the changes"
	}
	return cmp.Or(strings.Join(grantLines(grant, nil), ", "), "one call of "+textfmt.Line(tool))
}

func (a *app) completeRequests(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	requests, _ := a.runner(nil, nil).Waiting(cmd.Context())
	for i := 0; i < len(requests) && len(args) == 0; i++ {
		ids = append(ids, cobra.CompletionWithDesc(requests[i].ID, summary(requests[i])))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
