package opensandbox

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backendtest"
	"github.com/cordon-run/cordon/internal/testing/opensandboxtest"
)

// With reuse, each test's first run is in a new sandbox and the later ones are in a used one.
func TestConformance(t *testing.T) {
	server := opensandboxtest.New(t)
	backendtest.Run(t, func(string) cordon.Backend { return New(Options{URL: server.URL, APIKey: server.APIKey, Reuse: true}) },
		backendtest.HostFiles, backendtest.Hosts, backendtest.Signals, backendtest.MemoryLimit, backendtest.ProcessLimit)
	if n := server.Alive(); n != 0 {
		t.Errorf("%d sandboxes are left", n)
	}
}
