package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/cordon-run/cordon/internal/front/server/console"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

type health struct {
	Status string `json:"status"`
}

// addOpen adds the routes that need no token. They tell nothing of any tenant.
func (s *Server) addOpen() {
	for _, pattern := range []string{console.Page, console.Assets} {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			telemetry.RequestOf(r.Context()).Route = pattern
			console.Serve(w, r, s.personal != nil)
		})
	}
	handle(s, route{pattern: "GET /healthz", name: "health", role: anyone, summary: "Answer as long as the process is up"},
		func(*call, none) (health, error) { return health{"ok"}, nil })
	handle(s, route{
		pattern: "GET /readyz",
		name:    "ready",
		role:    anyone,
		summary: "Answer 200 if a run would be taken, and 503 while the store or NATS is away or the server drains",
	}, func(c *call, _ none) (health, error) {
		ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
		defer cancel()
		if err := s.service.Ready(ctx); err != nil {
			telemetry.RequestOf(c.ctx).Err = err
			return health{}, problemf(http.StatusServiceUnavailable, "its log has the cause", "the server is not ready")
		}
		return health{"ready"}, nil
	})
	document := sync.OnceValue(s.OpenAPI)
	handle(s, route{pattern: "GET /openapi.json", name: "openAPI", role: anyone, summary: "Get this document"},
		func(*call, none) (map[string]any, error) { return document(), nil })
}
