package httpproxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

const (
	handshakeTimeout = 30 * time.Second
	// stale is the age at which an unused connection to the host is replaced, as the host may have closed it.
	stale = 2 * time.Second
)

// A link is one connection of the command, and those to the host that serve it.
type link struct {
	proxy *proxy
	id    uint64
	to    hosts.Target
	tls   bool
	// alive ends with the link, also if that is aborted.
	alive context.Context

	inside *meteredConn
	// framing is nil for HTTP/2.
	framing *framedConn
	// name is the host's in TLS, and protocols are what it is offered. otherName says that the command named another.
	name      string
	protocols []string
	otherName bool

	transport *http.Transport
	// serving is held for reading by each request.
	serving sync.RWMutex

	mu sync.Mutex
	// unused is the connection that came with the link, until a request takes it.
	unused  net.Conn
	dialled time.Time
	failure string
}

func newLink(p *proxy, m inspect.Message, sockets []net.Conn) (*link, error) {
	if len(sockets) != 2 {
		return nil, errors.New("the proxy has too many open files")
	}
	to, err := hosts.ParseTarget(m.To)
	if err != nil {
		return nil, err
	}
	l := &link{proxy: p, id: m.Link, to: to, tls: m.TLS, unused: sockets[1], dialled: time.Now()}
	l.inside = &meteredConn{Conn: sockets[0], closed: make(chan struct{})}
	l.name = cmp.Or(to.Name, to.Addr.String())
	l.transport = &http.Transport{
		DialContext:           l.dial,
		DialTLSContext:        l.dial,
		ForceAttemptHTTP2:     true,
		DisableCompression:    true,
		ExpectContinueTimeout: time.Second,
		MaxConnsPerHost:       8,
		WriteBufferSize:       32 << 10,
	}
	return l, nil
}

// serve returns when the command has closed the connection, or ctx has ended.
func (l *link) serve(ctx context.Context) egress.Outcome {
	l.alive = ctx
	defer context.AfterFunc(ctx, func() { _ = l.inside.Close() })()
	conn, err := l.accept(ctx)
	if err == nil {
		server := &http.Server{Handler: l, ErrorLog: log.New(io.Discard, "", 0), DisableGeneralOptionsHandler: true}
		_ = server.Serve(&onceListener{conn, l.inside.closed, l.inside.LocalAddr()}) // which ends with the connection
	} else {
		if !l.isCancelled(err) {
			l.fail("TLS with the command failed, as it does if a program pins certificates or has roots of its own")
		}
		_ = l.inside.Close()
	}
	l.serving.Lock()
	defer l.serving.Unlock()
	l.transport.CloseIdleConnections()
	if unused := l.takeUnused(); unused != nil {
		_ = unused.Close()
	}
	if l.framing != nil && l.framing.unserved() {
		l.fail("a request was malformed or incomplete, and Cordon did not pass it on")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return egress.Outcome{Sent: l.inside.read.Load(), Received: l.inside.written.Load(), Error: l.failure}
}

// fail keeps the first reason.
func (l *link) fail(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = cmp.Or(l.failure, reason)
}

// accept returns the connection on which the command speaks HTTP.
func (l *link) accept(ctx context.Context) (net.Conn, error) {
	var conn halfCloser = l.inside
	if l.tls {
		ended := tls.Server(l.inside, &tls.Config{GetConfigForClient: l.greet})
		if err := ended.HandshakeContext(ctx); err != nil {
			return nil, err
		}
		l.proxy.trustedFor.Store(l.to, true)
		if ended.ConnectionState().NegotiatedProtocol == "h2" {
			return ended, nil
		}
		conn = ended
	}
	l.framing = &framedConn{halfCloser: conn}
	return l.framing, nil
}

// isCancelled reports whether a handshake has only been dropped, as when a program exits with a request under way.
// Some clients refuse a certificate in that way too, so the command must have taken this host's before.
func (l *link) isCancelled(err error) bool {
	_, trusted := l.proxy.trustedFor.Load(l.to)
	endings := []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE, net.ErrClosed, context.Canceled}
	return trusted && slices.ContainsFunc(endings, func(ending error) bool { return errors.Is(err, ending) })
}

// greet shakes hands with the host first, so that the command gets the version of HTTP that it would outside.
func (l *link) greet(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if hello.ServerName != "" {
		l.otherName = !l.to.Is(hello.ServerName)
		if !l.otherName {
			l.name = strings.ToLower(hello.ServerName) // it differs for a name of the loopback
		}
	}
	l.protocols = slices.DeleteFunc([]string{"h2", "http/1.1"}, func(protocol string) bool {
		return !slices.Contains(hello.SupportedProtos, protocol)
	})
	protocol := "http/1.1"
	// After a failure the request dials again, and its answer says what is wrong.
	if outside, err := l.secure(hello.Context(), l.takeUnused()); err == nil {
		protocol = cmp.Or(outside.ConnectionState().NegotiatedProtocol, protocol)
		l.unused = outside
	}
	l.protocols = slices.DeleteFunc(l.protocols, func(offered string) bool { return offered != protocol })
	leaf, err := l.proxy.authority.leaf(l.name)
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{*leaf}, NextProtos: l.protocols, SessionTicketsDisabled: true}, nil
}

// secure checks the host's certificate. It closes the socket if that fails.
func (l *link) secure(ctx context.Context, socket net.Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn := tls.Client(socket, &tls.Config{ServerName: l.name, RootCAs: l.proxy.roots(), NextProtos: l.protocols})
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

func (l *link) takeUnused() net.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	unused := l.unused
	l.unused = nil
	return unused
}

// dial reaches the link's own host, whatever a request names.
func (l *link) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if unused := l.takeUnused(); unused != nil {
		if time.Since(l.dialled) < stale {
			return unused, nil
		}
		_ = unused.Close()
	}
	dialled, err := l.proxy.call(ctx, inspect.Message{Op: inspect.OpDial, Link: l.id})
	switch {
	case err != nil:
		return nil, err
	case dialled.socket == nil:
		return nil, errors.New("the proxy has too many open files")
	case !l.tls:
		return dialled.socket, nil
	}
	conn, err := l.secure(ctx, dialled.socket)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// A meteredConn counts its bytes, and tells when it is closed.
type meteredConn struct {
	net.Conn
	read, written atomic.Int64
	closed        chan struct{}
	closing       sync.Once
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.written.Add(int64(n))
	return n, err
}

func (c *meteredConn) CloseWrite() error { return c.Conn.(halfCloser).CloseWrite() }

func (c *meteredConn) Close() error {
	defer c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// A onceListener has one connection, and ends when that is closed.
type onceListener struct {
	conn   net.Conn
	closed <-chan struct{}
	addr   net.Addr
}

func (o *onceListener) Accept() (net.Conn, error) {
	if conn := o.conn; conn != nil {
		o.conn = nil
		return conn, nil
	}
	<-o.closed
	return nil, net.ErrClosed
}

func (*onceListener) Close() error     { return nil }
func (o *onceListener) Addr() net.Addr { return o.addr }
