package opensandbox

import (
	"fmt"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backendtest"
	"github.com/cordon-run/cordon/internal/testing/opensandboxtest"
)

func TestConformance(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		t.Run(fmt.Sprint("reuse=", reuse), func(t *testing.T) {
			server := opensandboxtest.New(t)
			backendtest.Run(t, func(string) cordon.Backend { return New(Options{URL: server.URL, APIKey: server.APIKey, Reuse: reuse}) },
				backendtest.HostFiles, backendtest.Hosts, backendtest.Signals, backendtest.MemoryLimit, backendtest.ProcessLimit)
			if n := server.Alive(); n != 0 {
				t.Errorf("%d sandboxes are left", n)
			}
		})
	}
}
