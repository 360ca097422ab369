package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
)

// sessionless is the first revision with no sessions and no requests from the server.
const sessionless = "2026-07-28"

func loopback(name string) bool {
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

func (s *server) listen() (net.Listener, error) {
	const hint = "give a free port on the loopback, such as 127.0.0.1:7300; port 0 is any"
	name, port, err := net.SplitHostPort(s.Listen)
	switch {
	case err != nil:
		return nil, cordon.GateArguments.Refuse(hint, "--listen: %v", err)
	case name == "" || strings.EqualFold(name, "localhost"):
		name = "127.0.0.1"
	case !loopback(name):
		return nil, cordon.GateArguments.Refuse(hint,
			"--listen: %.80q is not a loopback address, and the token would travel in the clear", name)
	}
	listener, err := new(net.ListenConfig).Listen(s.life, "tcp", net.JoinHostPort(name, port))
	if err != nil {
		return nil, cordon.GateArguments.Refuse(hint, "--listen: %v", err)
	}
	return listener, nil
}

func (s *server) serveHTTP() error {
	listener, err := s.listen()
	if err != nil {
		return err
	}
	// The SDK serves the newest revision only without sessions. Earlier ones need a session to ask and to cancel.
	protocol := func(*http.Request) *sdk.Server { return s.protocol }
	newer := sdk.NewStreamableHTTPHandler(protocol, &sdk.StreamableHTTPOptions{
		Stateless:                    true,
		PropagateRequestCancellation: true,
	})
	older := sdk.NewStreamableHTTPHandler(protocol, &sdk.StreamableHTTPOptions{SessionTimeout: 24 * time.Hour})
	web := &http.Server{ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10}
	web.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.admit(w, r) {
			return
		}
		if r.Method == http.MethodPost && !screenBody(w, r) {
			return
		}
		defer s.exchanges.begin(r)()
		if r.Header.Get("Mcp-Protocol-Version") >= sessionless {
			newer.ServeHTTP(w, r)
		} else {
			older.ServeHTTP(w, r)
		}
	})
	defer context.AfterFunc(s.life, func() { _ = web.Close() })()
	s.Listening(fmt.Sprintf("http://%s/mcp", listener.Addr()))
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// admit answers a request that is not the token holder's. Any local user, and any web page, can reach the loopback.
func (s *server) admit(w http.ResponseWriter, r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	status, why := http.StatusForbidden, ""
	switch origins := r.Header.Values("Origin"); {
	case !loopback((&url.URL{Host: r.Host}).Hostname()):
		why = "the Host header does not name the loopback"
	case len(origins) > 1 || len(origins) == 1 && origins[0] != "http://"+r.Host:
		why = "requests from other origins are refused"
	case !strings.EqualFold(scheme, "Bearer") || !sameSecret(token, s.Token):
		w.Header().Set("WWW-Authenticate", `Bearer realm="cordon"`)
		status, why = http.StatusUnauthorized, "send the server's token, as Authorization: Bearer TOKEN"
	case r.URL.Path != "/mcp" && r.URL.Path != "/":
		status, why = http.StatusNotFound, "the endpoint is /mcp"
	default:
		return true
	}
	respond(w, status, errorResponse(nil, jsonrpc.CodeInvalidRequest, why))
	return false
}

func screenBody(w http.ResponseWriter, r *http.Request) bool {
	// Somewhat past the limit is still read, so that the sender gets the answer and not a reset.
	m, _ := readMessage(bufio.NewReader(http.MaxBytesReader(w, r.Body, 16*maxMessage)), false)
	answer := m.screen()
	switch {
	case answer == nil:
		r.Body = io.NopCloser(bytes.NewReader(m.data))
	case m.oversized:
		respond(w, http.StatusRequestEntityTooLarge, answer)
	default:
		respond(w, http.StatusBadRequest, answer)
	}
	return answer == nil
}

func respond(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
