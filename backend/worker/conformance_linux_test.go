package worker

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backendtest"
)

func TestConformanceOfTheChild(t *testing.T) {
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, Options{}) })
}

func TestConformanceOverAUnixSocket(t *testing.T) {
	o, _ := serve(t, newServer(t), false)
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, o) }, backendtest.HostFiles)
}

func TestConformanceOverTLS(t *testing.T) {
	o, _ := serve(t, newServer(t), true)
	backendtest.Run(t, func(state string) cordon.Backend { return New(state, o) }, backendtest.HostFiles)
}
