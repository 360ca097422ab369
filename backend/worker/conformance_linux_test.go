package worker

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backendtest"
)

func TestConformanceOfTheChild(t *testing.T) {
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, Options{}) })
}

// A unix socket has the same code under it but for the TLS, and most other tests of a server use one.
func TestConformanceOverTLS(t *testing.T) {
	o, _ := serve(t, newServer(t), true)
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, o) }, backendtest.HostFiles)
}
