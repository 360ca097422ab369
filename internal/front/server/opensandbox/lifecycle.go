package opensandbox

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/service"
)

// A sandbox is ready when it is made, and gone when it is deleted or expires. Until then it
// is terminated only if it was stopped by other means, such as our own API.
const (
	running    = "Running"
	terminated = "Terminated"
)

type info struct {
	ID         string            `json:"id"`
	Image      map[string]string `json:"image"`
	Status     state             `json:"status"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	Entrypoint []string          `json:"entrypoint"`
	Platform   platform          `json:"platform"`
	CreatedAt  time.Time         `json:"createdAt"`
	ExpiresAt  time.Time         `json:"expiresAt"`
}

type state struct {
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
}

func (b *box) info(runs bool) info {
	b.mu.Lock()
	defer b.mu.Unlock()
	remarks := slices.Clone(b.remarks)
	if b.entry != nil {
		if entry := b.entry.status(); !entry.Running {
			remarks = append(remarks, "the entrypoint, command "+entry.ID+", has ended: "+cmp.Or(entry.Error, "exit status 0"))
		}
	}
	status := state{running, strings.Join(remarks, "; ")}
	if !runs {
		status = state{terminated, "it was stopped, or does not answer; delete it"}
	}
	return info{
		ID:         b.id,
		Image:      map[string]string{"uri": b.image},
		Status:     status,
		Metadata:   b.metadata,
		Entrypoint: b.entrypoint,
		Platform:   ourPlatform,
		CreatedAt:  b.created,
		ExpiresAt:  b.expires,
	}
}

// stillRuns is for the routes that vouch for a box without running anything in it.
func (c *call) stillRuns() error {
	_, err := c.tenant.Sandbox(c.ctx, c.box.id)
	if errors.Is(err, service.ErrNotFound) {
		return errTerminated
	}
	return err
}

var errTerminated = problem{http.StatusConflict, "SANDBOX_TERMINATED", "the sandbox was stopped, or does not answer"}

func get(c *call) error {
	err := c.stillRuns()
	if err != nil && !errors.Is(err, errTerminated) {
		return err
	}
	return c.answer(http.StatusOK, c.box.info(err == nil))
}

func ping(c *call) error { return c.done(c.stillRuns()) }

func remove(c *call) error {
	c.end(c.box, c.by)
	return c.answer(http.StatusNoContent, nil)
}

func list(c *call) error {
	page, pageErr := c.number("page", 1, 1)
	size, sizeErr := c.number("pageSize", 20, 1)
	wanted, err := url.ParseQuery(c.query.Get("metadata"))
	if err != nil {
		return invalid("metadata must be KEY=VALUE pairs, joined by & and escaped as a URL's query")
	}
	boxes := c.all() // first, so that none of them has started since the look
	sandboxes, err := c.tenant.Runner().Sandboxes(c.ctx)
	if err := cmp.Or(pageErr, sizeErr, err); err != nil {
		return err
	}
	var found []info
	for _, b := range boxes {
		if b.tenant != c.tenant || b.life.Err() != nil {
			continue
		}
		one := b.info(slices.ContainsFunc(sandboxes, func(s cordon.Sandbox) bool { return s.Name == b.id }))
		inState := slices.ContainsFunc(c.query["state"], func(name string) bool {
			return strings.EqualFold(name, one.Status.State)
		})
		if hasAll(one.Metadata, wanted) && (inState || !c.query.Has("state")) {
			found = append(found, one)
		}
	}
	slices.SortFunc(found, func(a, b info) int {
		return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), strings.Compare(a.ID, b.ID))
	})
	pages, items := slices.Collect(slices.Chunk(found, size)), []info{}
	if page <= len(pages) {
		items = pages[page-1]
	}
	return c.answer(http.StatusOK, map[string]any{
		"items": items,
		"pagination": map[string]any{
			"page":        page,
			"pageSize":    size,
			"totalItems":  len(found),
			"totalPages":  len(pages),
			"hasNextPage": page < len(pages),
		},
	})
}

func hasAll(metadata map[string]string, wanted url.Values) bool {
	for key := range wanted {
		if value, has := metadata[key]; !has || value != wanted.Get(key) {
			return false
		}
	}
	return true
}

func renew(c *call) error {
	var in struct {
		ExpiresAt time.Time `json:"expiresAt"`
	}
	if err := cmp.Or(c.decode(&in), c.stillRuns()); err != nil {
		return err
	}
	in.ExpiresAt = in.ExpiresAt.UTC()
	if err := c.box.renew(in.ExpiresAt); err != nil {
		return err
	}
	return c.answer(http.StatusOK, in)
}

func (b *box) renew(until time.Time) error {
	if latest := b.created.Add(service.LongestLifetime); time.Until(until) <= 0 || until.After(latest) {
		return invalid("expiresAt must be in the future, and no later than %s, when the sandbox is as old as one can be",
			latest.Format(time.RFC3339))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.expiry.Stop() {
		return noSandbox(b.id)
	}
	b.expires = until
	b.expiry.Reset(time.Until(until))
	return nil
}

func checkMetadata(metadata map[string]string) error {
	const maxKeys, maxPair = 100, 1024
	for key, value := range metadata {
		if len(metadata) > maxKeys || key == "" || len(key)+len(value) > maxPair {
			return invalid("metadata can have %d keys, each of 1 to %d bytes with its value", maxKeys, maxPair)
		}
	}
	return nil
}

func patchMetadata(c *call) error {
	var patch map[string]*string
	if err := c.decode(&patch); err != nil {
		return err
	}
	if err := c.box.patch(patch); err != nil {
		return err
	}
	return get(c)
}

// patch makes a new map, as an answer may be reading the old one.
func (b *box) patch(patch map[string]*string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := map[string]string{}
	maps.Copy(next, b.metadata)
	for key, value := range patch {
		delete(next, key)
		if value != nil {
			next[key] = *value
		}
	}
	err := checkMetadata(next)
	if err == nil {
		b.metadata = next
	}
	return err
}

// endpoint always leads back to this server, under the name that the client used.
func endpoint(c *call) error {
	port := c.r.PathValue("port")
	if err := checkPort(port); err != nil {
		return err
	}
	return c.answer(http.StatusOK, map[string]any{
		"endpoint": c.r.Host + "/v1/sandboxes/" + c.box.id + "/proxy/" + port,
		"headers":  map[string]string{passHeader: c.pass()},
	})
}
