//go:build !linux

package worker

import (
	"net"

	"github.com/cordon-run/cordon"
)

func newChild(string, bool) (transport, error) {
	return nil, cordon.GatePolicy.Refuse("give the address of a worker on Linux",
		"a child process can confine commands only on Linux")
}

func ownUser(net.Conn) bool { return false }

func stampOf(string) any { return nil }
