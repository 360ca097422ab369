package server

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

// anyone stands in for a role on a route that needs no token.
const anyone = ""

// A route is one operation. The OpenAPI document is made from these.
type route struct {
	// pattern is as for [http.ServeMux], and name is the operation's id.
	pattern, name, role, summary string
	params                       []param
	// status is that of success, and zero is 200.
	status int
	// takes and gives name the media types of a body that is not JSON.
	takes, gives string
	// runs marks a route that starts a run.
	runs bool

	in, out reflect.Type
}

// A param is in the query.
type param struct{ name, kind, about string }

// A call is a request that has been let in.
type call struct {
	caller
	server *Server
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	// manner is set for a request that starts a run.
	manner api.Manner
}

// none is the type of a body that a route does not have.
type none struct{}

// sent is returned by a handler that has written its own answer.
type sent struct{}

// handle serves a route whose handler takes the JSON body In, and gives Out.
func handle[In, Out any](s *Server, r route, handler func(*call, In) (Out, error)) {
	if s.personal != nil && !servesPerson(r.name) {
		return
	}
	r.in, r.out = reflect.TypeFor[In](), reflect.TypeFor[Out]()
	s.routes = append(s.routes, r)
	s.mux.HandleFunc(r.pattern, func(w http.ResponseWriter, request *http.Request) {
		c := &call{server: s, ctx: request.Context(), w: w, r: request}
		telemetry.RequestOf(c.ctx).Route = r.pattern
		var in In
		var out Out
		err := c.admit(r)
		if err == nil && r.takes == "" {
			err = c.decode(&in)
		}
		if err == nil {
			out, err = handler(c, in)
		}
		switch _, answered := any(out).(sent); {
		case err != nil:
			c.fail(err)
		case !answered:
			respond(w, cmp.Or(r.status, http.StatusOK), out)
		}
	})
}

func (c *call) admit(r route) (err error) {
	if r.role != anyone {
		c.caller, err = c.server.authenticate(c.r)
		if err != nil {
			return err
		}
		if !c.is(r.role) {
			return problemf(http.StatusForbidden, "a token of that role can do it",
				"this needs the role %s, and the token's is %s", r.role, c.token.Role)
		}
	}
	// A slip in a name must not pass for the default.
	var known []string
	for _, p := range r.params {
		known = append(known, p.name)
	}
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return cordon.GateArguments.Refuse("escape it as a URL's", "the query cannot be read: %v", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) && r.role != anyone {
			return cordon.GateArguments.Refuse("it takes "+cmp.Or(strings.Join(known, ", "), "none"),
				"this route has no parameter %.80q", name)
		}
		if len(values) > 1 && r.role != anyone {
			return cordon.GateArguments.Refuse("give it once", "the parameter %s is given more than once", name)
		}
	}
	return nil
}

// unknown says as little to a stranger as any other route does.
func (s *Server) unknown(w http.ResponseWriter, r *http.Request) {
	if _, err := s.authenticate(r); err != nil {
		fail(w, r, err)
		return
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		fail(w, r, problemf(http.StatusNotFound, "GET /openapi.json lists them", "there is no route %.200q", r.URL.Path))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	fail(w, r, problemf(http.StatusMethodNotAllowed, "use "+strings.Join(allowed, " or "),
		"%.200q does not take %.20s", r.URL.Path, r.Method))
}
