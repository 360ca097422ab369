package server

import (
	"bufio"
	"cmp"
	"net/http"
	"os"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
)

const linesType = "application/jsonl"

type pruneRequest struct {
	Before time.Time `json:"before" jsonschema:"Remove the events from before this time"`
}

func (s *Server) addAudit() {
	handle(s, route{
		pattern: "GET /v1/audit",
		name:    "exportAudit",
		role:    tokens.Approver,
		gives:   linesType,
		summary: "Export the tenant's audit chain, oldest first",
	}, exportAudit)
	handle(s, route{
		pattern: "GET /v1/audit/verify",
		name:    "verifyAudit",
		role:    tokens.Approver,
		summary: "Check that no record was changed or removed",
		params: []param{
			{"anchor", "string", "An earlier head that the chain must hold"},
		},
	}, func(c *call, _ none) (trail.Verification, error) {
		return c.tenant.Trail.Verify(c.ctx, c.query("anchor"))
	})
	handle(s, route{
		pattern: "POST /v1/audit/prune",
		name:    "pruneAudit",
		role:    tokens.Admin,
		summary: "Remove old records, so that the rest still verifies",
	}, func(c *call, in pruneRequest) (p trail.Pruned, err error) {
		if in.Before.IsZero() {
			return p, cordon.GateArguments.Refuse(`as in {"before": "2030-01-31T00:00:00Z"}`, "give the time to prune up to")
		}
		return preview.Prune(c.ctx, c.tenant.Trail, in.Before)
	})
}

// exportAudit goes by way of a file, as a slow client would otherwise hold one of the store's connections.
func exportAudit(c *call, _ none) (sent, error) {
	return sent{}, c.tenant.Spool(func(file *os.File) error {
		out := bufio.NewWriter(file)
		if err := cmp.Or(c.tenant.Trail.Export(c.ctx, out), out.Flush()); err != nil {
			return err
		}
		setWriteTimeout(c.w, fileTimeout)
		c.w.Header().Set("Content-Type", linesType)
		http.ServeContent(c.w, c.r, "", time.Time{}, file)
		return nil
	})
}
