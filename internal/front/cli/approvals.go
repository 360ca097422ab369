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
	return &cobra.Command{
		Use:     "approvals",
		Short:   "List the requests that wait for an answer",
		Args:    cobra.NoArgs,
		Example: "  cordon approvals\n  cordon approvals --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			requests, err := a.runner(nil, nil).Waiting(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(requests, func(w io.Writer) {
				if len(requests) == 0 {
					fmt.Fprintln(w, "no request is waiting")
				}
				for _, request := range requests {
					fmt.Fprintf(w, "%s: %s\n", paint(os.Stdout, bold, request.ID), heading(request))
					requestRows(w, os.Stdout, request)
					rows(w, "  with --exact", grantLines(request.Exact, nil)...)
					rows(w, "  answer",
						fmt.Sprintf("cordon approve %s, or cordon deny %[1]s, by %s", request.ID, localTime(request.Expires)))
				}
			})
		},
	}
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
	return a.print(answered{answer, request}, func(w io.Writer) {
		grant := request.Grant
		if answer.Exact && !request.Exact.Empty() {
			grant = request.Exact
		}
		what := subject(grant, string(request.Kind), string(request.Tool))
		switch {
		case !answer.Approved:
			fmt.Fprintf(w, "denied %s\n", what)
		case grant.Empty():
			fmt.Fprintf(w, "approved %s\n", what)
		case answer.Until.IsZero():
			fmt.Fprintf(w, "approved %s, once\n", what)
		default:
			fmt.Fprintf(w, "approved %s, in %s until %s\n", what, textfmt.Word(request.Workspace), localTime(answer.Until))
		}
	})
}

// subject says what a request was for.
func subject(grant cordon.Grant, kind, tool string) string {
	if kind == string(runner.KindApply) || kind == string(runner.KindUndo) {
		return "the " + kind + " of a preview"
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
