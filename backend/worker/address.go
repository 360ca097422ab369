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
	return cordon.GateEnabled.Refuse(
		"an address is unix:PATH, or tls://HOST:PORT with a token; a child process has neither",
		format, args...)
}

func parseAddress(address string) (network, place string, err error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok && isSocketFile(path) {
		return "unix", path, nil
	}
	if place, ok := strings.CutPrefix(address, "tls://"); ok && hasNumericPort(place) {
		return "tcp", place, nil
	}
	return "", "", badOptions("%.200q is not a worker's address", address)
}

// isSocketFile is false for an abstract socket, which has no directory to guard it: anyone can take its name.
func isSocketFile(path string) bool { return path != "" && path[0] != '@' && path[0] != 0 }

func hasNumericPort(hostPort string) bool {
	_, port, err := net.SplitHostPort(hostPort)
	return err == nil && port != "" && strings.Trim(port, "0123456789") == ""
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
		config.RootCAs = x509.NewCertPool()
		if err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			err = errors.New(o.CAFile + " holds no certificate")
		}
		if err != nil {
			return nil, cordon.GateEnabled.Refuse("name a PEM file with the worker's certificate or its issuer's",
				"the worker's CA file cannot be used: %v", err)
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
	if network == "unix" {
		removeDeadSocket(place)
	}
	listener, err := net.Listen(network, place)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, cordon.GateEnabled.Refuse("choose another address, or stop or remove what has this one", "%v", err)
	case err != nil && network == "unix":
		return nil, cordon.GateEnabled.Refuse(
			"name a path of under 100 bytes, in a folder that exists and that this user can write to",
			"%v", err)
	case err != nil:
		return nil, cordon.GateEnabled.Refuse("name an address of this host, and a port that this user can listen on",
			"%v", err)
	case network != "unix":
		return listener, nil
	}
	if err := os.Chmod(place, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // listening names a failure
	}
}
