package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
)

// A personal server is `cordon console`: the page on one person's own records. Its secrets are in memory only.
type personal struct {
	tenant *service.Tenant

	mu sync.Mutex
	// links and sessions are by the hash of their secrets, so that a lookup's time tells nothing.
	links    map[[sha256.Size]byte]link
	sessions map[[sha256.Size]byte]time.Time
}

type link struct {
	expires time.Time
	used    chan struct{}
}

// NewPersonal returns a server that takes no token, and is entered by a [Server.NewLink].
func NewPersonal(p service.Person) *Server {
	s, tenant := service.ForPerson(p)
	server := &Server{
		Options: Options{MaxBody: 1 << 20},
		service: s,
		mux:     http.NewServeMux(),
		personal: &personal{
			tenant:   tenant,
			links:    map[[sha256.Size]byte]link{},
			sessions: map[[sha256.Size]byte]time.Time{},
		},
	}
	server.addRoutes()
	return server
}

// servesPerson lists all that a personal server has. None takes a command, a file, a skill or a secret.
func servesPerson(route string) bool {
	switch route {
	case "signIn", "signOut", "me",
		"listRuns", "getRun", "followRun", "getStats", "listWorkspaces", "elevate", "cancel",
		"listApprovals", "approve", "deny", "getOutcome", "diffRequest", "listGrants", "revoke",
		"getChanges", "diff", "apply", "undo", "discard", "getSpan", "diffSpan", "applySpan", "undoSpan":
		return true
	}
	return false
}

// NewLink returns a secret that signs in once, within its lifetime. The channel is closed when it has.
func (s *Server) NewLink(lifetime time.Duration) (secret string, used <-chan struct{}) {
	p, secret := s.personal, rand.Text()
	made := link{time.Now().Add(lifetime), make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[sha256.Sum256([]byte(secret))] = made
	return secret, made.used
}

var errNotSignedIn = problemf(http.StatusUnauthorized, "press Enter where `cordon console` runs, for a new link",
	"the link or the session is unknown, used or expired")

// authenticate takes a link for nothing but signing in, and uses it up.
func (p *personal) authenticate(r *http.Request, scheme, secret string) (caller, error) {
	c := caller{tenant: p.tenant, token: trail.Token{Tenant: p.tenant.Name, Role: tokens.Approver}}
	c.token.Name = p.tenant.Person.Name
	hash, now := sha256.Sum256([]byte(secret)), time.Now()
	signsIn := r.Method == http.MethodPost && r.URL.Path == "/v1/session"
	p.mu.Lock()
	defer p.mu.Unlock()
	if scheme == "session" && now.Before(p.sessions[hash]) {
		c.session = secret
		return c, nil
	}
	if scheme == "bearer" && signsIn && now.Before(p.links[hash].expires) {
		close(p.links[hash].used)
		delete(p.links, hash)
		return c, nil
	}
	return caller{}, errNotSignedIn
}

func (p *personal) startSession(until time.Time) (secret string) {
	secret = rand.Text()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions[sha256.Sum256([]byte(secret))] = until
	return secret
}

func (p *personal) endSession(secret string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sessions, sha256.Sum256([]byte(secret)))
}

// fromAnotherUser is a second line: a command is the same user, and only the secrets keep it out.
// Root can read the state directory anyway, and relays the Windows browser's connections under WSL.
func fromAnotherUser(conn net.Conn) bool {
	uid, known := peerUser(conn)
	return known && uid != os.Geteuid() && uid != 0
}

type personalKey struct{}

// A personalConn is what the context of a personal server's request says of its connection.
type personalConn struct{ stranger bool }

func notePeer(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, personalKey{}, personalConn{fromAnotherUser(conn)})
}

func isPersonal(ctx context.Context) bool { return ctx.Value(personalKey{}) != nil }

func isStranger(ctx context.Context) bool {
	conn, _ := ctx.Value(personalKey{}).(personalConn)
	return conn.stranger
}

// elevateForPerson takes no input, which a shell would run.
func (c *call) elevateForPerson(first trail.Run, in api.ElevationRequest) (service.Submission, error) {
	if in.Stdin != "" || len(in.StdinBase64) > 0 {
		return service.Submission{}, cordon.GateArguments.Refuse("pipe it to `cordon elevate "+first.ID+" --yes`",
			"the console gives a command no input")
	}
	return service.Submission{
		Command:   cordon.Command{Args: first.Args, Dir: first.Dir},
		Workspace: first.Workspace,
		Start: func(ctx context.Context, r *runner.Runner, streams cordon.Command) (*cordon.Result, error) {
			return c.tenant.Person.Elevate(ctx, elevationOf(in, first, streams), r.Approver)
		},
	}, nil
}

// forPerson hides nothing and rewords nothing, as the person has the command line and there is no log.
func forPerson(err error) *cordon.Refusal {
	if p, ok := errors.AsType[problem](err); ok {
		return p.Refusal
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return refusal
	}
	return &cordon.Refusal{Message: err.Error()}
}
