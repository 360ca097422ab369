package opensandbox

import (
	"context"
	"crypto/rand"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/service"
)

// A box is a lasting sandbox and its own workspace, both named by its id.
type box struct {
	id, image string
	tenant    *service.Tenant
	// policy is the image's, as the request has narrowed it.
	policy cordon.Policy
	// root is the workspace by the shortest name that commands have for it.
	root       string
	env        map[string]string
	entrypoint []string
	remarks    []string
	created    time.Time

	// life ends, under mu, when it is to go. busy counts its runs.
	life   context.Context
	cancel context.CancelFunc
	busy   sync.WaitGroup
	ending sync.Once

	mu       sync.Mutex
	metadata map[string]string
	expires  time.Time
	expiry   *time.Timer
	// commands is oldest first. entry is the entrypoint's, if that runs.
	commands []*command
	entry    *command
}

var boxName = regexp.MustCompile(`^osb-[a-z2-7]{26}$`)

func newID() string { return "osb-" + strings.ToLower(rand.Text()[:26]) }

// keep lists a box that has started, and ends it when it expires.
func (h *Handler) keep(b *box) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errDraining
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	h.boxes[b.id] = b
	b.expiry = time.AfterFunc(time.Until(b.expires), func() { h.end(b, "expiry") })
	return nil
}

// find gives the same answer for another tenant's as for none.
func (h *Handler) find(t *service.Tenant, id string) (*box, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if b := h.boxes[id]; b != nil && b.tenant == t && b.life.Err() == nil {
		return b, nil
	}
	return nil, noSandbox(id)
}

func (h *Handler) all() []*box {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.boxes))
}

// end returns when a box's runs are on record, and its processes and files are gone.
func (h *Handler) end(b *box, by string) {
	b.ending.Do(func() {
		b.mu.Lock()
		b.cancel()
		if b.expiry != nil {
			b.expiry.Stop()
		}
		b.mu.Unlock()
		b.busy.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		_ = b.tenant.Runner().StopSandbox(ctx, b.id) // it may have ended, and otherwise the next call fails
		if b.tenant.HasWorkspace(b.id) == nil {
			if err := b.tenant.DeleteWorkspace(ctx, b.id, by); err != nil {
				h.service.Telemetry.Log.Warn("a sandbox's workspace is left",
					"tenant", b.tenant.Name, "workspace", b.id, "error", err)
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.boxes, b.id)
	})
}

// sweep removes, before a tenant's first box, the workspaces that a killed server has left.
func (h *Handler) sweep(ctx context.Context, t *service.Tenant) {
	h.mu.Lock()
	if h.swept[t] == nil {
		h.swept[t] = new(sync.Once)
	}
	once := h.swept[t]
	h.mu.Unlock()
	once.Do(func() {
		names, _ := t.Workspaces() // the start fails too
		for _, name := range names {
			if boxName.MatchString(name) {
				_ = t.DeleteWorkspace(ctx, name, "clean-up") // it refuses one that is in use
			}
		}
	})
}

// Close ends every sandbox. It is for after the service's drain.
func (h *Handler) Close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	var ending sync.WaitGroup
	for _, b := range h.all() {
		ending.Go(func() { h.end(b, "drain") })
	}
	ending.Wait()
}
