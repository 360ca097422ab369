package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
)

func (a *app) tokenCommand() *cobra.Command {
	var database databaseFlag
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Create, list and revoke the tokens of `cordon serve`",
		Args:    cobra.NoArgs,
		Example: "  cordon token create --tenant acme --role agent",
		RunE:    func(cmd *cobra.Command, _ []string) error { return usage(cmd, "choose create, list or revoke") },
	}
	database.add(cmd)
	open := func(cmd *cobra.Command) (*trail.Trail, error) { return a.openDatabase(cmd, &database, trail.Options{}) }
	cmd.AddCommand(a.tokenCreateCommand(open), a.tokenListCommand(open), a.tokenRevokeCommand(open))
	return cmd
}

type openTrail func(*cobra.Command) (*trail.Trail, error)

func (a *app) tokenCreateCommand(open openTrail) *cobra.Command {
	var t trail.Token
	var standing standingFlags
	cmd := &cobra.Command{
		Use:   "create --tenant NAME --role ROLE",
		Short: "Print a new token, once; only its hash is stored",
		Args:  cobra.NoArgs,
		Example: `  cordon token create --tenant acme --role agent --for 30d
  cordon token create --tenant acme --role approver --name dana`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if t.Tenant == "" || t.Role == "" {
				return usage(cmd, "give --tenant and --role")
			}
			t.Tenant, t.Role, t.By = strings.ToLower(t.Tenant), strings.ToLower(t.Role), person("token create")
			t.Expires, err = standing.end(cmd)
			if err != nil {
				return err
			}
			if err := tokens.Check(t); err != nil {
				return err
			}
			all, err := open(cmd)
			if err != nil {
				return err
			}
			made, secret, err := all.ForTenant(t.Tenant, all.Dir()).CreateToken(cmd.Context(), t)
			if err != nil {
				return err
			}
			if !a.json && isTerminal(os.Stderr) {
				notice("this is the only time that it is shown; to end it: cordon token revoke %s", made.ID)
			}
			return a.print(struct {
				trail.Token
				Secret string `json:"token"`
			}{made, secret}, func(w io.Writer) { fmt.Fprintln(w, secret) })
		},
	}
	cmd.Flags().StringVar(&t.Tenant, "tenant", "", "the `NAME` of the tenant, which needs no other setting up")
	cmd.Flags().StringVar(&t.Role, "role", "",
		"the `ROLE`: agent runs commands, approver also approves and grants, admin also manages tokens")
	cmd.Flags().StringVar(&t.Name, "name", "", "a `NAME` for its holder in the audit trail")
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(tokens.Roles, cobra.ShellCompDirectiveNoFileComp))
	standing.add(cmd)
	cmd.Flags().Lookup("for").Usage = "let it expire after this `DURATION`, such as 30d (default: never)"
	return cmd
}

func listTokens(cmd *cobra.Command, open openTrail) (*trail.Trail, []trail.Token, error) {
	all, err := open(cmd)
	if err != nil {
		return nil, nil, err
	}
	list, err := all.Tokens(cmd.Context(), true)
	return all, append([]trail.Token{}, list...), err
}

func (a *app) tokenListCommand(open openTrail) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the tokens of all tenants",
		Args:    cobra.NoArgs,
		Example: "  cordon token list --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, list, err := listTokens(cmd, open)
			if err != nil {
				return err
			}
			return a.print(list, func(w io.Writer) {
				fmt.Fprintln(w, "ID\tTENANT\tROLE\tNAME\tSTATE")
				for _, t := range list {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n",
						textfmt.Line(t.ID), textfmt.Line(t.Tenant), textfmt.Line(t.Role), textfmt.Line(t.Name), tokenState(t))
				}
			})
		},
	}
}

func tokenState(t trail.Token) string {
	switch {
	case !t.Revoked.IsZero():
		return "revoked " + localTime(t.Revoked)
	case t.Expires.IsZero():
		return "in force"
	case t.Expires.After(time.Now()):
		return "in force until " + localTime(t.Expires)
	}
	return "expired " + localTime(t.Expires)
}

func (a *app) tokenRevokeCommand(open openTrail) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a token at once, on every server",
		Example: "  cordon token revoke m4qx",
		Args:    takes(1, "the id of one token"),
		RunE: func(cmd *cobra.Command, args []string) error {
			all, list, err := listTokens(cmd, open)
			if err != nil {
				return err
			}
			list = slices.DeleteFunc(list, func(t trail.Token) bool {
				return args[0] == "" || !strings.HasPrefix(t.ID, args[0]) || !t.Revoked.IsZero()
			})
			if len(list) != 1 {
				// Not quoted, as it may be the secret itself.
				return cordon.GateArguments.Refuse("`cordon token list` lists them",
					"no single token that is not revoked has that id")
			}
			t, err := all.ForTenant(list[0].Tenant, all.Dir()).RevokeToken(cmd.Context(), list[0].ID, person("token revoke"))
			if err != nil {
				return err
			}
			return a.print(t, func(w io.Writer) {
				fmt.Fprintf(w, "revoked %s of %s\n", textfmt.Line(tokens.Holder(t)), textfmt.Line(t.Tenant))
			})
		},
	}
}
