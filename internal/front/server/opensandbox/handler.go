// Package opensandbox serves the OpenSandbox protocol from lasting sandboxes. It only
// translates: commands, and the file routes too, are runs that package service confines and records.
package opensandbox

import (
	"context"
	"crypto/cipher"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

// In the protocol a sandbox has two daemons, on these ports. Here they are only parts of a path.
const (
	execdPort  = "44772"
	egressPort = "18080"
)

// A Handler answers the requests that [Claims] picks.
type Handler struct {
	service *service.Service
	maxBody int64
	mux     *http.ServeMux
	passes  cipher.AEAD

	mu     sync.Mutex
	boxes  map[string]*box
	swept  map[*service.Tenant]*sync.Once
	closed bool
}

// New starts nothing. maxBody bounds a JSON request.
func New(s *service.Service, maxBody int64) *Handler {
	h := &Handler{
		service: s,
		maxBody: maxBody,
		mux:     http.NewServeMux(),
		passes:  newSeal(),
		boxes:   map[string]*box{},
		swept:   map[*service.Tenant]*sync.Once{},
	}
	const one = "/v1/sandboxes/{sandbox}"
	const execd, egress = one + "/proxy/" + execdPort, one + "/proxy/" + egressPort

	h.route("POST /v1/sandboxes", create)
	h.route("GET /v1/sandboxes", list, "state", "metadata", "page", "pageSize")
	h.route("GET "+one, get)
	h.route("DELETE "+one, remove)
	h.route("POST "+one+"/renew-expiration", renew)
	h.route("PATCH "+one+"/metadata", patchMetadata)
	h.route("GET "+one+"/endpoints/{port}", endpoint, "use_server_proxy")
	h.route("GET "+one+"/networkpolicy", showNetwork)
	h.route("GET "+egress+"/policy", showNetwork)
	// The SDKs report how long a start took.
	h.route("POST /v1/metrics/events", func(c *call) error { return c.answer(http.StatusNoContent, nil) })

	h.route("GET "+execd+"/ping", ping)
	h.route("POST "+execd+"/command", runCommand)
	h.route("DELETE "+execd+"/command", interrupt, "id")
	// One pattern for status/ID and ID/logs, which the mux takes for a conflict.
	h.route("GET "+execd+"/command/{first}/{second}", inspect, "cursor")

	h.route("POST "+execd+"/files/upload", upload)
	h.route("GET "+execd+"/files/download", download, "path", "offset", "limit")
	h.route("GET "+execd+"/files/info", describeFiles, "path")
	h.route("GET "+execd+"/files/search", search, "path", "pattern")
	h.route("POST "+execd+"/files/mv", move)
	h.route("POST "+execd+"/files/permissions", setModes)
	h.route("POST "+execd+"/files/replace", replace, "verbose")
	h.route("DELETE "+execd+"/files", removeFiles, "path")
	h.route("GET "+execd+"/directories/list", listFolder, "path", "depth")
	h.route("POST "+execd+"/directories", makeFolders)
	h.route("DELETE "+execd+"/directories", removeFolders, "path")

	h.route(one+"/proxy/{port}/", unknown)
	h.route("/", unknown)
	return h
}

// Claims reports whether a request is an SDK's. The paths alone do not tell, as our own API has some of them.
func Claims(r *http.Request) bool {
	return len(r.Header.Values(keyHeader))+len(r.Header.Values(passHeader)) > 0
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.mux.ServeHTTP(w, r) }

// A call is a request that has been let in.
type call struct {
	*Handler
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	query url.Values

	tenant *service.Tenant
	// by names the client in the audit trail, and key is its token's secret.
	by, key string
	// box is set if the path names one.
	box *box
}

// route serves a pattern whose query can have these parameters.
func (h *Handler) route(pattern string, serve func(*call) error, params ...string) {
	h.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c := &call{Handler: h, ctx: r.Context(), w: w, r: r}
		telemetry.RequestOf(c.ctx).Route = "opensandbox " + pattern
		err := c.authenticate()
		if id := r.PathValue("sandbox"); err == nil && id != "" {
			c.box, err = h.find(c.tenant, id)
		}
		if err == nil && !strings.HasSuffix(pattern, "/") {
			err = c.readQuery(params)
		}
		if err == nil {
			err = serve(c)
		}
		if err != nil {
			c.fail(err)
		}
	})
}

func (c *call) readQuery(params []string) (err error) {
	c.query, err = url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return invalid("the query cannot be read: %v", err)
	}
	for name := range c.query {
		if !slices.Contains(params, name) {
			return unsupported("the parameter %.80q", name)
		}
	}
	return nil
}

func unknown(c *call) error {
	path := c.r.URL.Path
	if c.box != nil {
		port := c.r.PathValue("port")
		if err := checkPort(port); err != nil {
			return err
		}
		_, path, _ = strings.Cut(path, "/proxy/"+port)
	}
	return unsupported("%.20s %.200q; it serves a sandbox's lifecycle, commands and files", c.r.Method, path)
}

func checkPort(port string) error {
	if port != execdPort && port != egressPort {
		return unsupported(
			"reaching port %.20q of a sandbox from outside; a command in the sandbox can reach it on localhost", port)
	}
	return nil
}
