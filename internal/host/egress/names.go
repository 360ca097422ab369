package egress

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// maxNames is how many names one sandbox can look up.
const maxNames = 30000

// names hands out stand-in addresses, and remembers the name behind each.
type names struct {
	// self is the name of this machine, which programs look up to reach themselves.
	self string

	mu    sync.Mutex
	list  []string
	index map[string]int
}

// firstStandIn leaves the start of the range to the sandbox itself.
func firstStandIn() uint32 {
	return binary.BigEndian.Uint32(StandIns.Addr().AsSlice()) + 2
}

func (n *names) address(name string) (addr [4]byte, ok bool) {
	if name == "localhost" || strings.HasSuffix(name, ".localhost") || name == n.self {
		return [4]byte{127, 0, 0, 1}, true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	i, ok := n.index[name]
	if !ok && len(n.list) < maxNames {
		if n.index == nil {
			n.index = map[string]int{}
		}
		i, ok = len(n.list), true
		n.list = append(n.list, name)
		n.index[name] = i
	}
	binary.BigEndian.PutUint32(addr[:], firstStandIn()+uint32(i))
	return addr, ok
}

// target is false for an address in the range that stands for no name.
func (n *names) target(peer netip.AddrPort) (hosts.Target, bool) {
	if !StandIns.Contains(peer.Addr()) {
		return hosts.At(peer), true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := binary.BigEndian.Uint32(peer.Addr().AsSlice()) - firstStandIn(); i < uint32(len(n.list)) {
		return hosts.Target{Name: n.list[i], Port: peer.Port()}, true
	}
	return hosts.Target{}, false
}

// answer returns the reply to a DNS query, or nil for anything else.
func (n *names) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response || header.OpCode != 0 {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID:                 header.ID,
			Response:           true,
			Authoritative:      true,
			RecursionDesired:   header.RecursionDesired,
			RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	name, err := hosts.Name(question.Name.String())
	if err != nil || question.Type == dnsmessage.TypePTR {
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		if addr, ok := n.address(name); ok {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60},
				Body:   &dnsmessage.AResource{A: addr},
			}}
		} else {
			reply.RCode = dnsmessage.RCodeServerFailure
		}
	}
	packed, _ := reply.Pack() // nil if the name cannot be written again
	return packed
}

// serve answers until the socket is closed.
func (n *names) serve(socket net.PacketConn) {
	query := make([]byte, 1500)
	for {
		size, from, err := socket.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply := n.answer(query[:size]); err == nil && reply != nil {
			_, _ = socket.WriteTo(reply, from) // the resolver asks again
		}
	}
}

// serveStream answers on a TCP connection, where each message follows its length.
func (n *names) serveStream(conn io.ReadWriter) {
	for {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply := n.answer(query)
		framed := append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)
		if _, err := conn.Write(framed); err != nil || reply == nil {
			return
		}
	}
}
