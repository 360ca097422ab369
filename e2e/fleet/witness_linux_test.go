package fleet

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A witness knows what was executed without asking Cordon, as each command calls it by a name of its own.
type witness struct {
	address string

	mu    sync.Mutex
	calls map[string][]time.Time
	// gates keep the commands of these names waiting, and waiting says which are there now.
	gates   map[string]chan struct{}
	waiting map[string]bool
}

func newWitness(t *testing.T) *witness {
	t.Helper()
	w := &witness{calls: map[string][]time.Time{}, gates: map[string]chan struct{}{}, waiting: map[string]bool{}}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.address = server.Listener.Addr().String()
	return w
}

func (w *witness) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	name := r.URL.Path[1:]
	w.mu.Lock()
	gate := w.gates[name]
	w.calls[name], w.waiting[name] = append(w.calls[name], time.Now()), gate != nil
	w.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-r.Context().Done():
		}
		w.mu.Lock()
		w.waiting[name] = false
		w.mu.Unlock()
	}
	_, _ = io.WriteString(out, name)
}

// command prints its name.
func (w *witness) command(name string) string {
	return fmt.Sprintf("curl -sS http://%s/%s", w.address, name)
}

// nameIn is the reverse of command.
func (w *witness) nameIn(args []string) string {
	_, rest, _ := strings.Cut(strings.Join(args, " "), w.address+"/")
	name, _, _ := strings.Cut(rest, ";")
	return name
}

// held is a command that goes on until it is released.
func (w *witness) held(name string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gates[name] = make(chan struct{})
	return w.command(name)
}

func (w *witness) release(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.gates[name])
}

func (w *witness) holds(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiting[name]
}

func (w *witness) awaitCall(t *testing.T, name string) {
	t.Helper()
	fixture.Await(t, name+" to call", func() bool { return w.holds(name) })
}

func (w *witness) awaitHangUp(t *testing.T, name string) {
	t.Helper()
	fixture.Await(t, name+" to end", func() bool { return !w.holds(name) })
}

func (w *witness) seen() map[string][]time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.calls)
}
