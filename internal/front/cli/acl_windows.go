package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/windows/winacl"
)

func (a *app) systemCommands() []*cobra.Command {
	acl := &cobra.Command{
		Use:     "acl",
		Short:   "List the entries that Cordon has added to access lists",
		Args:    cobra.NoArgs,
		Example: "  cordon acl\n  cordon acl remove",
		RunE: func(*cobra.Command, []string) error {
			entries, err := winacl.Open(trail.DefaultDir()).List()
			if err != nil {
				return err
			}
			return a.print(entries, func(w io.Writer) {
				for _, e := range entries {
					kind := "allow"
					if e.Deny {
						kind = "deny"
					}
					fmt.Fprintf(w, "%s\t%s\t%s\n", kind, e.SID, textfmt.Line(e.Path))
				}
			})
		},
	}
	acl.AddCommand(&cobra.Command{
		Use:     "remove",
		Short:   "Remove them all; the next run adds what it needs again",
		Args:    cobra.NoArgs,
		Example: "  cordon acl remove",
		RunE: func(*cobra.Command, []string) error {
			removed, err := winacl.Open(trail.DefaultDir()).RemoveAll()
			if errors.Is(err, winacl.ErrInUse) {
				return &cordon.Refusal{
					Message: "a command is running, and the entries are its boundary",
					Hint:    "try again when `cordon runs` shows none",
				}
			}
			if err != nil {
				return err
			}
			return a.print(map[string]int{"removed": removed}, func(w io.Writer) { fmt.Fprintf(w, "removed %d\n", removed) })
		},
	})
	return []*cobra.Command{acl}
}
