// Package opensandboxtest is a stand-in for an OpenSandbox server, which needs
// Docker. It speaks as the real one and its daemon did in June 2026, and really
// runs the commands, confined by the local backend.
//
// Its image is this host's system folders, read-only. A sandbox has a /var/tmp
// and a /tmp of its own, so the work folder must be below /var/tmp, as the
// default is. It has no network, whatever its policy allows.
package opensandboxtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const keyHeader = "Open-Sandbox-Api-Key"

// A Server listens on the loopback until the test ends.
type Server struct {
	URL, APIKey string

	tb  testing.TB
	dir string
	// start is the workspace that the local backend asks for. It is where it leaves /tmp and /var/tmp empty.
	start  string
	routes *http.ServeMux

	mu        sync.Mutex
	sandboxes map[string]*sandbox
	created   []sdk.CreateSandboxRequest
	requests  []string
	intercept Interceptor
}

// An Interceptor gets each request first, and may leave it to the server.
type Interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Start starts a server, and returns what a client needs.
func Start(tb testing.TB) (url, apiKey string) {
	tb.Helper()
	s := New(tb)
	return s.URL, s.APIKey
}

// New starts a server.
func New(tb testing.TB) *Server {
	tb.Helper()
	s := &Server{APIKey: "FAKE-OPENSANDBOX-KEY", tb: tb, dir: fixture.TempIn(tb, "/tmp"), routes: http.NewServeMux(), sandboxes: map[string]*sandbox{}}
	s.start = fixture.TempIn(tb, "/dev/shm")
	s.routes.HandleFunc("POST /v1/sandboxes", s.create)
	const one, daemon = "/v1/sandboxes/{id}", "/v1/sandboxes/{id}/proxy/44772"
	s.route("GET "+one, func(box *sandbox, w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, box.info) })
	s.route("DELETE "+one, s.remove)
	s.route("GET "+one+"/endpoints/{port}", endpoint)
	s.route("GET "+one+"/proxy/18080/policy", (*sandbox).networkPolicy)
	s.route("GET "+daemon+"/ping", func(*sandbox, http.ResponseWriter, *http.Request) {})
	s.route("POST "+daemon+"/command", (*sandbox).command)
	s.route("POST "+daemon+"/files/upload", (*sandbox).upload)
	s.route("GET "+daemon+"/files/download", (*sandbox).download)
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	tb.Cleanup(func() {
		s.KillAll()
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	intercept := s.intercept
	s.mu.Unlock()
	// As on the real server, the proxy asks for no key.
	switch key := r.Header.Get(keyHeader); {
	case key != s.APIKey && !strings.Contains(r.URL.Path, "/proxy/"):
		fail(w, http.StatusUnauthorized, "INVALID_API_KEY", "Authentication credentials are invalid.")
	case intercept != nil:
		intercept(w, r, s.routes)
	default:
		s.routes.ServeHTTP(w, r)
	}
}

func (s *Server) route(pattern string, handle func(*sandbox, http.ResponseWriter, *http.Request)) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		box := s.sandboxes[r.PathValue("id")]
		s.mu.Unlock()
		if strings.Contains(pattern, "/proxy/") && strings.Contains(fmt.Sprint(r.Header, r.URL), s.APIKey) {
			s.tb.Errorf("the API key has reached a container, in %s", pattern)
		}
		if box == nil {
			fail(w, http.StatusNotFound, "SANDBOX_NOT_FOUND", "no such sandbox")
			return
		}
		handle(box, w, r)
	})
}

func isComplete(request sdk.CreateSandboxRequest) bool {
	if request.Image == nil || request.Image.URI == "" {
		return false
	}
	if len(request.Entrypoint) == 0 || request.ResourceLimits == nil {
		return false
	}
	return request.Timeout != nil && *request.Timeout >= 60
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) {
	var request sdk.CreateSandboxRequest
	err := json.NewDecoder(r.Body).Decode(&request)
	if err != nil || !isComplete(request) {
		fail(w, http.StatusUnprocessableEntity, "INVALID_PARAMETER", "image, entrypoint, resourceLimits and a timeout of at least 60 are needed")
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created = append(s.created, request)
	now := time.Now()
	box, err := newSandbox(s.dir, s.start, request, sdk.SandboxInfo{
		ID: fmt.Sprint("sandbox-", len(s.created)), Status: sdk.SandboxStatus{State: sdk.StateRunning},
		CreatedAt: now, ExpiresAt: new(now.Add(time.Duration(*request.Timeout) * time.Second)),
	})
	if err != nil {
		fail(w, http.StatusInternalServerError, "START_FAILED", err.Error())
		return
	}
	s.sandboxes[box.info.ID] = box
	reply(w, http.StatusAccepted, box.info)
}

func (s *Server) remove(box *sandbox, w http.ResponseWriter, _ *http.Request) {
	box.kill()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sandboxes, box.info.ID)
	w.WriteHeader(http.StatusNoContent)
}

func endpoint(box *sandbox, w http.ResponseWriter, r *http.Request) {
	e := sdk.Endpoint{Endpoint: r.Host + "/sandboxes/" + box.info.ID + "/proxy/" + r.PathValue("port")}
	if r.PathValue("port") == "18080" {
		e.Headers = map[string]string{egressHeader: box.info.ID}
	}
	reply(w, http.StatusOK, e)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func fail(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, sdk.ErrorResponse{Code: code, Message: message})
}
