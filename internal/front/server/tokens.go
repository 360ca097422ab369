package server

import (
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
)

// sessionLasts is how long a console stays signed in.
const sessionLasts = 12 * time.Hour

type tokenRequest struct {
	Role string      `json:"role" jsonschema:"agent, approver or admin"`
	Name string      `json:"name,omitempty" jsonschema:"Names its holder in the audit trail"`
	For  api.Seconds `json:"for_seconds,omitempty" jsonschema:"Default: as long as the token that makes it"`
}

type newToken struct {
	trail.Token
	Secret string `json:"token" jsonschema:"It is shown only this once"`
}

type session struct {
	Secret  string      `json:"session" jsonschema:"Send it as Authorization: Session SECRET"`
	Expires time.Time   `json:"expires"`
	Token   trail.Token `json:"token"`
	// Only from this can the console tell a path in a workspace from one that looks like it.
	Workspaces string `json:"workspaces_dir" jsonschema:"The folder that has the tenant's workspaces"`
}

func (s *Server) addTokens() {
	handle(s, route{pattern: "GET /v1/me", name: "me", role: tokens.Agent, summary: "Say whose token this is"},
		func(c *call, _ none) (trail.Token, error) { return c.token, nil })
	handle(s, route{
		pattern: "GET /v1/tokens",
		name:    "listTokens",
		role:    tokens.Admin,
		summary: "List the tenant's tokens",
	}, func(c *call, _ none) ([]trail.Token, error) {
		all, err := c.tenant.Trail.Tokens(c.ctx, false)
		return append([]trail.Token{}, all...), err
	})
	handle(s, route{
		pattern: "POST /v1/tokens",
		name:    "createToken",
		role:    tokens.Admin,
		status:  http.StatusCreated,
		summary: "Make a token for the tenant",
	}, createToken)
	handle(s, route{
		pattern: "DELETE /v1/tokens/{id}",
		name:    "revokeToken",
		role:    tokens.Admin,
		status:  http.StatusNoContent,
		summary: "Revoke a token, and its sessions",
	}, func(c *call, _ none) (none, error) {
		_, err := c.tenant.Trail.RevokeToken(c.ctx, c.r.PathValue("id"), c.by())
		if errors.Is(err, trail.ErrNoToken) {
			err = problemf(http.StatusNotFound, "GET /v1/tokens lists them",
				"no token in force has the id %.80q", c.r.PathValue("id"))
		}
		return none{}, err
	})
	handle(s, route{
		pattern: "POST /v1/session",
		name:    "signIn",
		role:    tokens.Agent,
		status:  http.StatusCreated,
		summary: "Trade a token for a session, which is all that the console keeps",
	}, signIn)
	handle(s, route{
		pattern: "DELETE /v1/session",
		name:    "signOut",
		role:    tokens.Agent,
		status:  http.StatusNoContent,
		summary: "End the session that is sent",
	}, func(c *call, _ none) (none, error) {
		if c.session == "" {
			return none{}, cordon.GateArguments.Refuse("an admin can revoke a token",
				"the request has a token, and not a session")
		}
		if s.personal != nil {
			s.personal.endSession(c.session)
			return none{}, nil
		}
		return none{}, c.tenant.Trail.EndSession(c.ctx, c.session)
	})
}

// errSession keeps a session from making anything that would outlast it.
var errSession = problemf(http.StatusForbidden, "send the token itself",
	"a session cannot make a token or another session")

func createToken(c *call, in tokenRequest) (made newToken, err error) {
	if c.session != "" {
		return made, errSession
	}
	t := trail.Token{Tenant: c.token.Tenant, Role: strings.ToLower(in.Role), Name: in.Name, By: c.by()}
	t.Expires, err = in.For.FromNow("for_seconds")
	if err != nil {
		return made, err
	}
	t.Expires = sooner(t.Expires, c.token.Expires)
	if err := tokens.Check(t); err != nil {
		return made, err
	}
	made.Token, made.Secret, err = c.tenant.Trail.CreateToken(c.ctx, t)
	return made, err
}

// sooner takes the zero time for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func signIn(c *call, _ none) (s session, err error) {
	if c.session != "" {
		return s, errSession
	}
	s = session{Expires: sooner(time.Now().Add(sessionLasts), c.token.Expires).UTC(), Token: c.token}
	if p := c.server.personal; p != nil {
		s.Secret = p.startSession(s.Expires)
		return s, nil
	}
	dir, _ := c.tenant.WorkspaceDir("") // the default name is a good one
	s.Workspaces = path.Dir(dir)
	s.Secret, err = c.tenant.Trail.StartSession(c.ctx, c.token.ID, s.Expires)
	return s, err
}
