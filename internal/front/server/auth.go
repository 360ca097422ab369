package server

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

// screen stops what another site can make a browser send. No credential is ever
// a cookie, so such a request would have none; this is the second line.
func (s *Server) screen(r *http.Request) error {
	if isStranger(r.Context()) {
		return problemf(http.StatusForbidden, "run `cordon console` for your own", "this console is another user's")
	}
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		return nil
	}
	if !s.answersFor((&url.URL{Host: r.Host}).Hostname()) {
		return problemf(http.StatusMisdirectedRequest, "the operator can add the name with --host",
			"this server does not answer for the host %.100q", r.Host)
	}
	if new(http.CrossOriginProtection).Check(r) != nil {
		return problemf(http.StatusForbidden, "call the API from a program, or from the console",
			"requests from other origins are refused")
	}
	return nil
}

// answersFor takes any address, since only a name can be pointed here by someone else.
func (s *Server) answersFor(name string) bool {
	name = strings.TrimSuffix(name, ".")
	if _, err := netip.ParseAddr(name); err == nil || strings.EqualFold(name, "localhost") {
		return true
	}
	if slices.ContainsFunc(s.Hosts, func(host string) bool { return strings.EqualFold(host, name) }) {
		return true
	}
	if s.TLS == nil || s.TLS.GetCertificate == nil {
		return false
	}
	pair, err := s.TLS.GetCertificate(nil)
	return err == nil && pair.Leaf != nil && pair.Leaf.VerifyHostname(name) == nil
}

// A caller is whoever a token stands for.
type caller struct {
	token  trail.Token
	tenant *service.Tenant
	// session is the secret of a console's session, if that is what was sent.
	session string
}

func (c caller) by() string {
	if c.tenant.Person != nil {
		return c.tenant.Person.Name
	}
	return tokens.Holder(c.token)
}

func (c caller) is(role string) bool { return tokens.Allows(c.token.Role, role) }

func (s *Server) authenticate(r *http.Request) (c caller, err error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	scheme, secret = strings.ToLower(scheme), strings.TrimSpace(secret)
	if s.personal != nil {
		return s.personal.authenticate(r, scheme, secret)
	}
	switch scheme {
	case "bearer":
		c.token, err = s.service.Trail.Authenticate(r.Context(), secret)
	case "session":
		c.session = secret
		c.token, err = s.service.Trail.Session(r.Context(), secret)
	default:
		return c, problemf(http.StatusUnauthorized, "send one from `cordon token create`, as Authorization: Bearer TOKEN",
			"the request has no token")
	}
	if errors.Is(err, trail.ErrNoToken) {
		return c, problemf(http.StatusUnauthorized, "`cordon token create` makes a new one",
			"the token is unknown, expired or revoked")
	} else if err != nil {
		return c, service.Unrecorded(err)
	}
	noted := telemetry.RequestOf(r.Context())
	noted.Tenant, noted.Token = c.token.Tenant, c.token.ID
	c.tenant, err = s.service.Tenant(c.token.Tenant)
	return c, err
}
