package bench

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// BenchmarkEgress times one client against a server on the host's loopback. The
// confined one's time includes Cordon's start.
func BenchmarkEgress(b *testing.B) {
	const mebibytes, connections = 4096, 2000
	cordon, timed := rig(b)
	both := func(b *testing.B, host, script string, serve func(net.Conn)) (ours, direct float64) {
		b.Helper()
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		fixture.Must(b, err)
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				serve(conn)
				_ = conn.Close()
			}
		}()
		client := func(host string) []string {
			return []string{"python3", "-Sc", fmt.Sprintf("import socket\ndial = lambda: socket.create_connection((%q, %s))\n%s", host, fixture.Port(listener), script)}
		}
		confined := []string{cordon, "run", "--allow-host", host, "--resolve", "bench.test=127.0.0.1", "--"}
		return compare(b, timed, append(confined, client(host)...), "direct", client("127.0.0.1"))
	}
	chunk := make([]byte, 1<<20)
	for name, c := range map[string]struct {
		script string
		serve  func(net.Conn)
	}{
		"download": {"s, b = dial(), bytearray(1 << 20)\nwhile s.recv_into(b): pass", func(conn net.Conn) {
			for range mebibytes {
				_, _ = conn.Write(chunk)
			}
		}},
		"upload": {fmt.Sprintf("s, b = dial(), bytes(1 << 20)\nfor _ in range(%d): s.sendall(b)", mebibytes), func(conn net.Conn) {
			for err := error(nil); err == nil; {
				_, err = conn.Read(chunk)
			}
		}},
	} {
		b.Run(name, func(b *testing.B) {
			ours, direct := both(b, "bench.test", c.script, c.serve)
			b.ReportMetric(mebibytes*1000/ours, "MiB/s")
			b.ReportMetric(direct/ours, "of-direct")
		})
	}
	for _, host := range []string{"bench.test", "127.0.0.1"} {
		b.Run("connect/"+host, func(b *testing.B) {
			ours, direct := both(b, host, fmt.Sprintf("for _ in range(%d): assert dial().recv(1)", connections), func(conn net.Conn) { _, _ = io.WriteString(conn, "x") })
			b.ReportMetric((ours-direct)/connections, "added-ms/conn")
		})
	}
}
