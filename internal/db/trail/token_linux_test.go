package trail

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func newToken(t *testing.T, s *Trail, expires time.Time) (Token, string) {
	t.Helper()
	token, secret, err := s.CreateToken(t.Context(), Token{Role: "agent", Name: "ci", By: "me", Expires: expires})
	fixture.Must(t, err)
	return token, secret
}

func noToken(t *testing.T, what string) func(any, error) {
	t.Helper()
	return func(got any, err error) {
		t.Helper()
		if !errors.Is(err, ErrNoToken) {
			t.Errorf("%s: got %v and %v", what, got, err)
		}
	}
}

func TestATokenWorksUntilItEnds(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			root, ctx := e.open(t, t.TempDir(), Options{}), t.Context()
			s := root.ForTenant("a", t.TempDir())
			token, secret := newToken(t, s, time.Now().Add(time.Hour))
			_, expired := newToken(t, root, time.Now().Add(-time.Second))
			noToken(t, "another tenant's revoking")(root.RevokeToken(ctx, token.ID, "them"))
			if got, err := root.Authenticate(ctx, secret); err != nil || got != token || got.Tenant != "a" {
				t.Errorf("got %+v and %v, want %+v", got, err, token)
			}
			for _, wrong := range []string{"", expired, secret + "0", token.ID, digest([]byte(secret)), "\x00\xff"} {
				noToken(t, wrong)(root.Authenticate(ctx, wrong))
			}
			for range 2 {
				if got, err := s.RevokeToken(ctx, token.ID, "me"); err != nil || got.Revoked.IsZero() {
					t.Errorf("got %+v and %v", got, err)
				}
			}
			noToken(t, "revoked")(root.Authenticate(ctx, secret))
			hasEvents(t, s, 2)

			own, ownErr := s.Tokens(ctx, false)
			all, allErr := s.Tokens(ctx, true)
			var export strings.Builder
			fixture.Must(t, errors.Join(ownErr, allErr, s.Export(ctx, &export)))
			if len(own) != 1 || len(all) != 2 || all[0] != own[0] || strings.Contains(export.String(), secret) || !strings.Contains(export.String(), token.ID) {
				t.Errorf("got %+v, %+v and %s", own, all, &export)
			}
			if got := redact.New(nil).Output("echo " + secret + " cordon_test"); got != "echo [redacted] cordon_test" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestTamperingWithATokenShows(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			root := e.open(t, t.TempDir(), Options{})
			newToken(t, root, time.Time{})
			for tenant, statement := range map[string]string{
				"edited":   "UPDATE tokens SET body = body || ' ' WHERE tenant = 'edited'",
				"rekeyed":  "UPDATE tokens SET hash = 'mine' WHERE tenant = 'rekeyed'",
				"inserted": "INSERT INTO tokens SELECT 'new', tenant, 'ours', body FROM tokens WHERE tenant = 'inserted'",
				"moved":    "UPDATE tokens SET tenant = 'moved' WHERE tenant = 'local'",
			} {
				s := root.ForTenant(tenant, t.TempDir())
				newToken(t, s, time.Time{})
				_, err := s.Prune(t.Context(), time.Now().Add(time.Hour))
				fixture.Must(t, err)
				hasEvents(t, s, 1)
				execute(t, s, statement)
				if v := verify(t, s); !strings.Contains(v.Problem, "no event trusts token") {
					t.Errorf("%s: got %+v", tenant, v)
				}
			}
		})
	}
}

func TestASessionEndsWithItsTimeOrItsToken(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s, ctx := e.open(t, t.TempDir(), Options{}), t.Context()
			token, secret := newToken(t, s, time.Time{})
			start := func(life time.Duration) string {
				session, err := s.StartSession(ctx, token.ID, time.Now().Add(life))
				fixture.Must(t, err)
				return session
			}
			noToken(t, "expired")(s.Session(ctx, start(-time.Second)))
			var sessions []string
			for range sessionsPerToken + 1 {
				sessions = append(sessions, start(time.Hour))
			}
			noToken(t, "pushed out")(s.Session(ctx, sessions[0]))
			for _, session := range sessions[1:] {
				if got, err := s.Session(ctx, session); err != nil || got != token {
					t.Fatalf("got %+v and %v", got, err)
				}
			}
			noToken(t, "a token as a session")(s.Session(ctx, secret))
			noToken(t, "a session as a token")(s.Authenticate(ctx, sessions[1]))
			fixture.Must(t, s.EndSession(ctx, sessions[1]))
			noToken(t, "ended")(s.Session(ctx, sessions[1]))
			_, err := s.RevokeToken(ctx, token.ID, "me")
			fixture.Must(t, err)
			noToken(t, "revoked")(s.Session(ctx, sessions[2]))
			noToken(t, "a new one")(s.StartSession(ctx, token.ID, time.Now().Add(time.Hour)))
		})
	}
}
