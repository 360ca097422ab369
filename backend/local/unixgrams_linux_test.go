package local

import (
	"net"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const withUnixgrams = withUDP + `import select, tempfile, threading
def gram(name=None):
    s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    name is None or s.bind(name)
    return s
`

func TestItsOwnUnixDatagramSocketsWorkWithoutNamespaces(t *testing.T) {
	script := withUnixgrams + `temp = tempfile.TemporaryDirectory(dir=os.getcwd())
for start in temp.name + "/", "\0" + temp.name:
    server, client, plain = gram(start + "s"), gram(start + "c"), gram()
    assert server.getsockname() in (start + "s", (start + "s").encode())
    raises(errno.EADDRINUSE, lambda: gram(start + "s")); raises(errno.ENOTCONN, lambda: plain.send(b"x"))
    assert plain.sendto(b"one", start + "s") == 3 and server.recvfrom(9) == (b"one", None)
    client.connect(start + "s"); client.send(b""); os.write(client.fileno(), b"ping")
    assert server.recv(9) == b""
    data, sender = server.recvfrom(9); assert data == b"ping"
    assert start[0] == "\0" or (sender, client.getpeername()) == (start + "c", start + "s")
    server.sendto(b"pong", sender); assert client.recv(9) == b"pong"
    raises(errno.EPERM, lambda: plain.sendto(b"x", start + "c"))

    out, into = os.pipe(); socket.send_fds(client, [b"fd"], [into])
    os.write(socket.recv_fds(server, 9, 1)[1][0], b"pipe"); assert os.read(out, 9) == b"pipe"

    # A full queue fails a send that may not wait, wakes an edge-triggered poll, and delays any other send.
    client.setblocking(False); poll, sent = select.epoll(), 0
    poll.register(client, select.EPOLLOUT | select.EPOLLET); poll.poll(0)
    try:
        while True: client.send(b"x"); sent += 1
    except BlockingIOError: pass
    for _ in range(sent): server.recv(9)
    assert poll.poll(60)
    client.setblocking(True)
    sending = threading.Thread(target=lambda: [client.send(b"%d" % n) for n in range(sent + 3)], daemon=True)
    sending.start(); sending.join(0.1); server.settimeout(60)
    assert [int(server.recv(9)) for _ in range(sent + 3)] == list(range(sent + 3))
    sending.join(); server.close(); raises(errno.ECONNREFUSED, lambda: client.send(b"x"))
    raises(errno.ECONNREFUSED, lambda: plain.sendto(b"x", start + "s"))'`
	withoutNamespaces(t, func(r *rig) {
		r.Sh(r.command(script).Args[2])
		r.works(script)
	})
}

func TestNoDatagramReachesTheHostsUnixSocketWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		for target, name := range map[string]string{r.Out + "/log": r.Out + "/log", "@" + r.Dir: `\0` + r.Dir} {
			host, err := net.ListenPacket("unixgram", target)
			fixture.Must(r, err)
			defer host.Close()
			start := withUnixgrams + `theirs, s = "` + name + `", gram()` + "\n"
			r.denied(start+`s.sendto(b"inside", theirs)'`, "socket "+target)
			r.denied(start+`s.connect(theirs)'`, "socket "+target)
			// The kernel keeps an abstract name apart for each type of socket.
			r.run(start + `own = socket.socket(socket.AF_UNIX); own.bind(theirs); own.listen(); s.sendto(b"inside", theirs)'`)
			r.Sh(r.command(start + `s.sendto(b"outside", theirs)'`).Args[2])
			got := make([]byte, 16)
			if n, _, _ := host.ReadFrom(got); string(got[:n]) != "outside" {
				r.Errorf("the first datagram to %s was %q", target, got[:n])
			}
		}
	})
}

func TestAGrantedDatagramSocketIsReachedWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		host, err := net.ListenPacket("unixgram", r.Out+"/log")
		fixture.Must(r, err)
		defer host.Close()
		const send = withUnixgrams + `gram().sendto(b"granted", OUT + "/log")'`
		r.elevate(r.denied(send, "socket "+r.Out+"/log"))
		r.works(send)
		got := make([]byte, 16)
		if n, _, _ := host.ReadFrom(got); string(got[:n]) != "granted" {
			r.Errorf("got %q", got[:n])
		}
	})
}

func TestTheKernelSendsNoUnixDatagramWithoutNamespaces(t *testing.T) {
	withoutNamespaces(t, func(r *rig) {
		// The broker does not see a write under a low number.
		r.works(withUnixgrams + `server, client = gram("s"), gram(); client.connect("s")
raises(errno.EPIPE, lambda: os.write(os.dup(client.fileno()), b"kernel"))
os.write(client.fileno(), b"broker"); assert server.recv(9) == b"broker"'`)
	})
}
