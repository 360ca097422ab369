// This would double the package's time under the race detector, which sees the backend's round trip instead.
//go:build !race

package opensandbox_test

import (
	"testing"

	"github.com/cordon-run/cordon/backendtest"
)

func TestOurOwnBackend(t *testing.T) {
	r := start(t, "")
	// POSIXHost has tests in which a client's grant lets a command write a git hook, and the server's policy does not.
	backendtest.Run(t, r.backend, backendtest.HostFiles, backendtest.Hosts, backendtest.Signals, backendtest.MemoryLimit, backendtest.ProcessLimit, backendtest.POSIXHost)
	r.equal(r.left(), 0)
}
