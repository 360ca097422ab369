package local

import (
	"testing"

	"github.com/cordon-run/cordon/backendtest"
)

// Denials come from the system log, so this needs an administrator's account.
func TestConformance(t *testing.T) {
	backendtest.Run(t, New, backendtest.Mounts, backendtest.Tmp, backendtest.Changes, backendtest.DirectConnections,
		backendtest.GitSettings, backendtest.Descendants, backendtest.MemoryLimit, backendtest.ProcessLimit)
}
