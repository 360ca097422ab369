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
	"github.com/cordon-run/cordon/internal/db/trail"
)

type verified struct {
	trail.Verification
	// Others have chains of their own, about which this says nothing.
	Others []string `json:"other_tenants,omitempty"`

	tenant, dir string
}

func (a *app) verifyCommand() *cobra.Command {
	var anchor, tenant string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that no record was changed or removed; exit 1 if one was",
		Args:  cobra.NoArgs,
		Example: `  cordon audit verify
  cordon audit verify --anchor "$(cat kept-elsewhere.txt)"
  cordon audit verify --tenant acme`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for _, flag := range []string{"anchor", "tenant"} {
				if f := cmd.Flags().Lookup(flag); f.Changed && f.Value.String() == "" {
					return usage(cmd, "--%s is empty", flag)
				}
			}
			v := verified{tenant: strings.ToLower(tenant), dir: a.trail().Dir()}
			chain := a.trail().ForTenant(v.tenant, v.dir)
			v.Verification, err = chain.Verify(cmd.Context(), anchor)
			if err != nil {
				return err
			}
			v.Others, err = chain.OtherTenants(cmd.Context())
			if err != nil {
				return err
			}
			switch {
			case !v.OK:
				a.status = 1
			case v.Events == 0 && cmd.Flags().Changed("tenant"): // a slip in the name must not pass for a sound chain
				return cordon.GateArguments.Refuse("those with records are "+cmp.Or(textfmt.Some(v.Others, 20), "none"),
					"the tenant %.80q has no record in %s", tenant, v.dir)
			}
			return a.print(v, v.describe)
		},
	}
	cmd.Flags().StringVar(&anchor, "anchor", "", "also require an event with this `HASH`, an earlier head that you kept")
	cmd.Flags().StringVar(&tenant, "tenant", "local",
		"check the chain of the tenant of this `NAME`, in the state folder's database")
	return cmd
}

func (v verified) describe(w io.Writer) {
	switch {
	case !v.OK:
		fmt.Fprintf(w, "%s: %s\n", paint(os.Stdout, red, "broken"), textfmt.Line(v.Problem))
	case v.Events > 0:
		fmt.Fprintf(w, "%s: %s, head %s\n",
			paint(os.Stdout, green, "intact"), plural(v.Events, "event"), textfmt.Line(v.Head))
	case len(v.Others) > 0:
		fmt.Fprintf(w, "the command line's own tenant, %s, has no record in %s\n", v.tenant, textfmt.Word(v.dir))
	default:
		fmt.Fprintf(w, "nothing is recorded in %s\n", textfmt.Word(v.dir))
	}
	if v.PrunedThrough > 0 {
		fmt.Fprintf(w, "events up to %d were pruned at %s\n", v.PrunedThrough, textfmt.Line(v.PrunedAt))
	}
	if len(v.Others) > 0 {
		fmt.Fprintf(w,
			"other tenants have records that were not checked: %s\nto check one: cordon audit verify --tenant %s\n",
			textfmt.Line(textfmt.Some(v.Others, 20)), textfmt.Word(v.Others[0]))
	}
}
