package worker

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// BenchmarkRun runs /bin/true, with a worker that is up and a cache that is warm.
func BenchmarkRun(b *testing.B) {
	for _, way := range []string{"local", "child", "new-child", "socket", "socket-1000-files"} {
		b.Run(way, func(b *testing.B) {
			r := viaSocket(b)
			for i := 0; i < 1000 && way == "socket-1000-files"; i++ {
				r.Write(fmt.Sprintf("$WS/%d/%d", i/50, i), strings.Repeat(fmt.Sprintf("%4d", i), 2500))
			}
			if way == "child" {
				r.use(Options{})
			}
			once := func() {
				var backend cordon.Backend = r.backend
				switch way {
				case "local":
					backend = local.New(r.State)
				case "new-child":
					fresh := New(r.State, Options{})
					defer fresh.Close()
					backend = fresh
				}
				prepared, err := backend.Prepare(b.Context(), cordon.Command{Args: []string{"/bin/true"}, Env: r.Env()}, r.policy)
				fixture.Must(b, err)
				defer prepared.Close()
				_, err = prepared.Run(b.Context())
				fixture.Must(b, err)
			}
			for once(); b.Loop(); {
				once()
			}
		})
	}
}
