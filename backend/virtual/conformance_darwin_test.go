package virtual_test

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/backendtest"
)

func TestConformance(t *testing.T) {
	backendtest.Run(t, func(state string) cordon.Backend { return virtual.New(state, virtual.Options{}) },
		backendtest.HostFiles, backendtest.Hosts, backendtest.Programs, backendtest.Signals, backendtest.MemoryLimit, backendtest.ProcessLimit)
}
