// Package loopproxy is an HTTP proxy on the host's loopback, for a sandbox that
// has no network of its own. Any local process can connect to it, so it serves only those with the run's password.
package loopproxy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

const (
	maxConnections = 1024
	// headTimeout frees the place of a client that says nothing.
	headTimeout = 30 * time.Second
)

// Refused is told of each target that the policy stops, and of the hosts that would let it through.
type Refused func(target string, rule cordon.Rule, lacking ...string)

// A Proxy serves one run.
type Proxy struct {
	listener *net.TCPListener
	login    string
	allowed  hosts.List
	carrier  *egress.Carrier
	refused  Refused
	serving  sync.WaitGroup

	// running ends with the command, and flushing once what it sent last is no longer passed on.
	running, flushing context.Context
	stop, giveUp      context.CancelFunc
}

// Start listens on a free port.
func Start(allowed hosts.List, pins hosts.Pins, upstream egress.Upstream, refused Refused) (*Proxy, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		listener: listener,
		login:    "cordon:" + rand.Text(),
		allowed:  allowed,
		carrier:  egress.NewCarrier(allowed, pins, upstream),
		refused:  refused,
	}
	p.running, p.stop = context.WithCancel(context.Background())
	p.flushing, p.giveUp = context.WithCancel(context.Background())
	p.serving.Go(p.accept)
	return p, nil
}

// Port returns the port on 127.0.0.1.
func (p *Proxy) Port() uint16 { return p.listener.Addr().(*net.TCPAddr).AddrPort().Port() }

// URL returns the proxy's address with its login, for the command's environment.
func (p *Proxy) URL() string { return "http://" + p.login + "@" + p.listener.Addr().String() }

func (p *Proxy) accept() {
	places := make(chan struct{}, maxConnections)
	for {
		places <- struct{}{}
		conn, err := p.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, for now
			<-places
			time.Sleep(10 * time.Millisecond)
			continue
		}
		p.serving.Go(func() {
			p.serve(conn)
			_ = conn.Close()
			<-places
		})
	}
}

func (p *Proxy) serve(conn *net.TCPConn) {
	_ = conn.SetDeadline(time.Now().Add(headTimeout))
	keep := context.AfterFunc(p.running, func() { _ = conn.Close() })
	defer keep()
	r, err := readRequest(conn)
	switch {
	case err != nil:
		reject(conn, "400 Bad Request", err.Error())
	case !r.loggedInAs(p.login):
		const status = "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"cordon\""
		reject(conn, status, "use the login in $http_proxy")
	case !p.allowed.Allows(r.to):
		p.refused(r.to.String(), cordon.RuleNetwork, r.to.String())
		reject(conn, "403 Forbidden", r.to.String()+" is not allowed")
	default:
		err = p.carrier.Carry(p.running, p.flushing, conn, r.to, r.first, func() {
			keep()
			_ = conn.SetDeadline(time.Time{})
			if r.tunnel {
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // the relay meets the same error
			}
		})
		if nearby, ok := errors.AsType[*egress.NearbyError](err); ok {
			p.refused(r.to.String(), cordon.RulePrivateAddress, nearby.Address.String())
			reject(conn, "403 Forbidden", err.Error())
		} else if err != nil {
			reject(conn, "502 Bad Gateway", err.Error())
		}
	}
}

// reject takes the rest of the request, or closing would reset the connection and lose the answer.
func reject(conn *net.TCPConn, status, why string) {
	body := "cordon: " + why + "\n"
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

// Finish lets what the command sent last go out until ctx ends, and lists the connections in a result.
func (p *Proxy) Finish(ctx context.Context, result *cordon.Result) {
	defer context.AfterFunc(ctx, p.giveUp)()
	_ = p.listener.Close() // closed already the second time
	p.stop()
	p.serving.Wait()
	p.carrier.List(result)
}

// Close ends every connection.
func (p *Proxy) Close() {
	p.giveUp()
	p.Finish(p.flushing, &cordon.Result{})
}
