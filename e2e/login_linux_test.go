package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

var makersHosts = []string{
	"api.anthropic.com", "platform.claude.com", "mcp-proxy.anthropic.com", "auth.openai.com", "chatgpt.com", "api.openai.com",
	"*.chatgpt.com", "oauth2.googleapis.com", "www.googleapis.com", "cloudcode-pa.googleapis.com",
}

// A maker stands in for an agent's servers. It takes a refresh token once, and only its newest access token.
type maker struct {
	model *model
	mu    sync.Mutex
	round int
}

// token is a JSON Web Token, as Codex needs. Those of round 0 have expired.
func token(kind string, round int) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := object{
		"exp": min(round, 1) * 4_000_000_000, "email": "a@example.test", "round": round,
		"https://api.openai.com/auth": object{"chatgpt_plan_type": "pro", "chatgpt_account_id": "account"},
	}
	return encode([]byte(`{"alg":"none"}`)) + "." + encode([]byte(fixture.JSON(claims))) + "." + signature(kind, round)
}

func signature(kind string, round int) string {
	return fmt.Sprintf("FAKE%dq7Zp%sXk39vLm2Rt8wYb5NcD4hJ6sGf1uE", round, kind)
}

func (m *maker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	round := m.round
	m.mu.Unlock()
	answer := func(body object) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, fixture.JSON(body))
	}
	switch {
	case strings.HasSuffix(r.URL.Path, "/token"):
		m.mu.Lock()
		defer m.mu.Unlock()
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), signature("refresh", m.round)) {
			http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
			return
		}
		m.round++
		answer(object{
			"access_token": token("access", m.round), "refresh_token": signature("refresh", m.round),
			"id_token": token("id", m.round), "expires_in": 36000, "token_type": "Bearer", "scope": "user:inference user:profile",
		})
	case round == 0 || r.Header.Get("Authorization") != "Bearer "+token("access", round):
		http.Error(w, "not logged in", http.StatusUnauthorized)
	case r.URL.Path == "/tokeninfo":
		answer(object{"expires_in": 36000, "scope": "all"})
	case strings.HasSuffix(r.URL.Path, ":loadCodeAssist"):
		answer(object{"currentTier": object{"id": "standard-tier"}, "cloudaicompanionProject": "project"})
	case strings.HasSuffix(r.URL.Path, "/accounts/check"):
		answer(object{"accounts": []object{{
			"id": "account", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT",
		}}})
	case r.Header.Get("Upgrade") != "":
		http.Error(w, "no WebSockets", http.StatusUpgradeRequired)
	default:
		m.model.ServeHTTP(w, r)
	}
}

// listen takes port 443 of the test's network, and returns the flags and the variable that lead Cordon there.
func (m *maker) listen(s *session) (flags []string, trust string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	fixture.Must(s.t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: makersHosts, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	fixture.Must(s.t, err)
	s.Write("$HOME/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))

	listener, err := net.Listen("tcp", "127.0.0.1:443")
	fixture.Must(s.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: m}}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	server.StartTLS()
	s.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	for _, host := range makersHosts {
		flags = append(flags, "--resolve", host+"=127.0.0.1")
	}
	return flags, "SSL_CERT_FILE=" + s.Dir + "/ca.pem"
}

// codeAssist is Google's API for logins, which wraps the other.
var codeAssist = dialect{google.results, func(c toolCall) []object { return []object{{"response": google.events(c)[0]}} }}

func TestAnExpiredLoginIsRenewedUnseen(t *testing.T) {
	access, refresh, id := token("access", 0), signature("refresh", 0), token("id", 0)
	for _, c := range []struct {
		agent
		speaks dialect
		file   string
		login  object
		// settings is shell text that makes the agent use it.
		settings string
	}{
		{claude, anthropic, ".claude/.credentials.json", object{"claudeAiOauth": object{
			"accessToken": access, "refreshToken": refresh, "expiresAt": 1, "scopes": []string{"user:inference", "user:profile"},
		}}, "true"},
		{codex, openAI, ".codex/auth.json", object{"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens": object{
			"access_token": access, "refresh_token": refresh, "id_token": id, "account_id": "account",
		}}, `sed -i 's/^model_provider = .*/features.enable_request_compression = false/' ~/.codex/config.toml`},
		{gemini, codeAssist, ".gemini/oauth_creds.json", object{
			"access_token": access, "refresh_token": refresh, "id_token": id, "expiry_date": 1, "token_type": "Bearer",
		}, "sed -i s/gemini-api-key/oauth-personal/ ~/.gemini/settings.json"},
		{opencode, openAI, ".local/share/opencode/auth.json", object{"openai": object{
			"type": "oauth", "access": access, "refresh": refresh, "expires": 1,
		}}, `echo '{"model": "openai/gpt-5.5"}' >~/.config/opencode/opencode.json`},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !isolated(t, c.agent) {
				return
			}
			c.dialect = c.speaks
			s := newSession(t, c.agent)
			s.Write("$HOME/"+c.file, fixture.JSON(c.login))
			s.Sh("chmod 600 ~/" + c.file + "; " + c.settings)
			servers := &maker{model: s.model}
			flags, trust := servers.listen(s)
			s.cmd.Env = append(slices.DeleteFunc(s.cmd.Env, func(entry string) bool {
				return strings.HasSuffix(entry, fakeKey) || strings.Contains(entry, "_BASE_URL=")
			}), trust)
			s.whole(cordon.TierNamespaces, flags...)
			s.start() // the model answers only a renewed login

			const unseen = "! grep -rl -e q7Zpaccess -e q7Zprefresh -e q7Zpid ~/.local/state"
			s.Sh(unseen)
			s.end()
			s.Sh(unseen)
			servers.mu.Lock()
			defer servers.mu.Unlock()
			stored, err := os.ReadFile(s.Dir + "/" + c.file)
			fixture.Must(t, err)
			for _, want := range []string{token("access", servers.round), signature("refresh", servers.round)} {
				s.expect(string(stored), `"`+want+`"`)
			}
			s.expect(s.Sh("stat -c %a ~/"+c.file), "600")
			if strings.Contains(s.printed(), "cordon:") {
				t.Error("Cordon has something to say")
			}
		})
	}
}
