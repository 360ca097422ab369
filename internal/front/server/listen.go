package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
)

// Listen refuses an address beyond the loopback unless tokens will be encrypted, or that is waived.
func Listen(ctx context.Context, address string, anywhere bool) (net.Listener, error) {
	const hint = "give HOST:PORT with a free port, such as 127.0.0.1:7400; port 0 is any"
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, cordon.GateArguments.Refuse(hint, "--listen: %v", err)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if ip, err := netip.ParseAddr(host); !anywhere && (err != nil || !ip.IsLoopback()) {
		return nil, cordon.GateArguments.Refuse("give --cert and --key for TLS, or --plaintext if a proxy in front has it",
			"--listen: %.80q is not on the loopback, and tokens would travel in the clear", address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, cordon.GateArguments.Refuse(hint, "--listen: %v", err)
	}
	return listener, nil
}

// LoadTLS reads a certificate, and again whenever its file has changed. It keeps the last that was whole.
func LoadTLS(certFile, keyFile string) (*tls.Config, error) {
	var mu sync.Mutex
	var current *tls.Certificate
	var loaded time.Time
	get := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		info, err := os.Stat(certFile)
		if err == nil && !info.ModTime().Equal(loaded) {
			var pair tls.Certificate
			pair, err = tls.LoadX509KeyPair(certFile, keyFile)
			if err == nil {
				current, loaded = &pair, info.ModTime()
			}
		}
		if current == nil {
			return nil, err
		}
		return current, nil
	}
	_, err := get(nil)
	return &tls.Config{GetCertificate: get, MinVersion: tls.VersionTLS12}, err
}
