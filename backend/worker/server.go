package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// A Server is a worker with files of its own. Do not change or copy one after Serve is called.
type Server struct {
	// StateDir has the cache of contents and the runs' workspaces. No command sees it.
	StateDir string
	// Token admits a requester. On a unix socket the server's own user needs none.
	Token string
	// TLS is needed, with Token, for any listener but a unix socket.
	TLS *tls.Config
	// Policy is the ceiling: the most that a request can get. Its Workspace is unused.
	// Name the files that hold the token and the key in Files.Seal.
	Policy cordon.Policy
	// Interpreters has the names that it binds, which must all be found.
	// Nil means those that it has of the usual shells, python, node and uv.
	Interpreters []string
	// MaxRuns is how many run at once, while the others wait. Zero means four for each CPU.
	MaxRuns int
	// Backend runs the commands, and must see this host's files. Nil means [local.NewForTenants].
	Backend cordon.Backend

	once sync.Once
	host *host
	err  error
}

// What a requester can cost before it has been admitted.
const (
	maxUnadmitted = 256
	maxHello      = 8 << 10
	helloWait     = 10 * time.Second
)

// Serve answers requesters until ctx ends, and then returns nil once it has ended
// their runs. It closes the listener. It can be called for several at once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	if listener.Addr().Network() != "unix" && (s.TLS == nil || s.Token == "") {
		return cordon.GateEnabled.Refuse("give it a certificate, its key and a token, or listen on a unix socket",
			"a worker on TCP needs TLS and a token")
	}
	if err := s.openOnce(); err != nil {
		return err
	}
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for unadmitted := make(chan struct{}, maxUnadmitted); ; {
		unadmitted <- struct{}{}
		conn, err := listener.Accept()
		release := sync.OnceFunc(func() { <-unadmitted })
		switch {
		case err == nil:
			sessions.Go(func() { s.answer(ctx, conn, release) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // out of descriptors, for one
			release()
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (s *Server) answer(ctx context.Context, line net.Conn, release func()) {
	defer release()
	own := ownUser(line)
	if line.LocalAddr().Network() != "unix" {
		line = tls.Server(line, s.TLS)
	}
	s.admit(ctx, line, own, release)
}

// admit serves a requester that has the token, or is the server's own and needs none.
func (s *Server) admit(ctx context.Context, line io.ReadWriteCloser, own bool, release func()) {
	conn := protocol.Open(line, protocol.Options{Longest: maxHello})
	deadline := time.AfterFunc(helloWait, conn.Close)
	defer deadline.Stop()
	s.host.converse(ctx, conn, func(token string) bool {
		if !s.accepts(token, own) {
			return false
		}
		defer release()
		return deadline.Stop()
	})
}

// accepts is true for the right token. The server's own user may leave it out, but not give a wrong one.
func (s *Server) accepts(token string, own bool) bool {
	if s.Token == "" || token == "" {
		return own
	}
	// Hashed, so that the time does not tell the length either.
	given, right := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.Token))
	return subtle.ConstantTimeCompare(given[:], right[:]) == 1
}

func (s *Server) openOnce() error {
	s.once.Do(func() { s.host, s.err = s.open() })
	return s.err
}

func (s *Server) open() (*host, error) {
	tooLong := len(s.Token) > maxToken || len(s.Interpreters) > maxBindings
	if s.StateDir == "" || s.MaxRuns < 0 || tooLong {
		return nil, cordon.GateEnabled.Refuse(
			"give it a state folder, a token of at most 1,024 bytes, at most 256 interpreters and no negative cap",
			"the worker's settings make no sense")
	}
	state := paths.Canonical(s.StateDir)
	h := &host{
		state:   state,
		backend: s.Backend,
		names:   s.Interpreters,
		ceiling: ceiling(s.Policy),
		turns:   make(chan struct{}, cmp.Or(s.MaxRuns, 4*runtime.NumCPU())),
	}
	if h.backend == nil {
		h.backend = local.NewForTenants(state)
	}
	if h.names == nil {
		h.names = usualInterpreters
	}
	// A trial shows what is wrong with the ceiling now, and which programs a command would see.
	trial, err := statedir.NewScratch(state, false)
	if err != nil {
		return nil, err
	}
	defer trial.Close(false) // the next sweep removes what is left
	whole := s.Policy
	whole.Workspace = trial.Workspace
	if err := access.Validate(whole); err != nil {
		return nil, err
	}
	readsAll := cordon.Policy{Workspace: trial.Workspace, Files: cordon.Files{ReadScope: cordon.ReadAll}}
	rules, err := access.Compile(h.ceiling.cut(readsAll, state), nil)
	if err != nil {
		return nil, err
	}
	shown := func(dir string) bool { return rules.At(paths.Canonical(dir)).ShowsHost() }
	h.search = keepDirs(cmp.Or(os.Getenv("PATH"), systemPath), shown)
	found := h.binder.bind(s.Interpreters, h.search)
	for _, name := range s.Interpreters {
		if bound(found, name) == nil {
			return nil, cordon.GateInterpreter.Refuse(
				"give a name without a folder, and put its folder on the worker's PATH and among the places that it shows",
				"the worker's commands would find no interpreter %.200q in %s", name, h.search)
		}
	}
	h.cache, err = openCache(state+"/contents", maxCache)
	return h, err
}
