//go:build !linux

package server

import "net"

func peerUser(net.Conn) (uid int, known bool) { return 0, false }
