package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/db/trail"
)

const databaseVariable = "CORDON_DATABASE"

// A databaseFlag names a server's PostgreSQL.
type databaseFlag struct{ url string }

func (d *databaseFlag) add(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&d.url, "database", "", "the `URL` of a PostgreSQL database; "+
		databaseVariable+" keeps a password out of ps (default: SQLite in the state folder)")
}

func (a *app) openDatabase(cmd *cobra.Command, d *databaseFlag, options trail.Options) (*trail.Trail, error) {
	url := strings.TrimSpace(cmp.Or(d.url, os.Getenv(databaseVariable)))
	switch {
	case url == "" && cmd.Flags().Changed("database"):
		return nil, usage(cmd, "--database is empty")
	case url == "":
		return a.newTrail(options), nil
	case a.full.Postgres == nil:
		return nil, a.handOver(cmd)
	}
	_ = os.Unsetenv(databaseVariable) // so that no policy passes it on
	a.database = a.full.Postgres(url, trail.DefaultDir(), options)
	return a.database, nil
}
