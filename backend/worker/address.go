package worker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

const maxToken = 1024

func badOptions(format string, args ...any) error {
	return refuse(cordon.GateEnabled, "an address is unix:PATH, or tls://HOST:PORT with a token; a child process has neither", format, args...)
}

func parseAddress(address string) (network, place string, err error) {
	// An abstract socket has no folder to guard it, and anyone can take its name.
	if path, ok := strings.CutPrefix(address, "unix:"); ok && path != "" && path[0] != '@' && path[0] != 0 {
		return "unix", path, nil
	}
	if place, ok := strings.CutPrefix(address, "tls://"); ok {
		if _, port, err := net.SplitHostPort(place); err == nil && port != "" && strings.Trim(port, "0123456789") == "" {
			return "tcp", place, nil
		}
	}
	return "", "", badOptions("%.200q is not a worker's address", address)
}

func (o Options) transport(state string) (transport, error) {
	if o.Address == "" {
		if o.Token != "" || o.CAFile != "" {
			return nil, badOptions("the worker has a token or a CA file, but no address")
		}
		return newChild(state, o.ForTenants)
	}
	network, place, err := parseAddress(o.Address)
	switch {
	case err != nil:
		return nil, err
	case len(o.Token) > maxToken:
		return nil, badOptions("the worker's token is longer than %d bytes", maxToken)
	case network == "unix" && o.CAFile != "":
		return nil, badOptions("a unix socket has no use for a CA file")
	case network == "unix":
		return socket{&net.Dialer{}, network, place}, nil
	case o.Token == "":
		return nil, badOptions("the worker at %s needs a token", o.Address)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS13, ClientSessionCache: tls.NewLRUClientSessionCache(4)}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			err = errors.New(o.CAFile + " holds no certificate")
		}
		if err != nil {
			return nil, refuse(cordon.GateEnabled, "name a PEM file with the worker's certificate or its issuer's", "the worker's CA file cannot be used: %v", err)
		}
	}
	return socket{&tls.Dialer{Config: config}, network, place}, nil
}

// A socket is dialled anew for each conversation, so none is ever stale.
type socket struct {
	dialer interface {
		DialContext(ctx context.Context, network, address string) (net.Conn, error)
	}
	network, place string
}

func (s socket) dial(ctx context.Context, _ protocol.Hello) (io.ReadWriteCloser, func(), error) {
	conn, err := s.dialer.DialContext(ctx, s.network, s.place)
	return conn, func() {}, err
}

func (socket) close() {}

// Listen listens at "unix:PATH" or "tls://HOST:PORT", for [Server.Serve], which
// adds the TLS. Anyone who can reach a unix socket's folder can connect to it,
// and it replaces one that a dead worker left.
func Listen(address string) (net.Listener, error) {
	network, place, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(place); network == "unix" && err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial(network, place); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(place) // listening names a failure
		}
	}
	listener, err := net.Listen(network, place)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, refuse(cordon.GateEnabled, "choose another address, or stop or remove what has this one", "%v", err)
	case err != nil && network == "unix":
		return nil, refuse(cordon.GateEnabled, "name a path of under 100 bytes, in a folder that exists and that this user can write to", "%v", err)
	case err != nil:
		return nil, refuse(cordon.GateEnabled, "name an address of this host, and a port that this user can listen on", "%v", err)
	case network != "unix":
		return listener, nil
	}
	if err := os.Chmod(place, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
