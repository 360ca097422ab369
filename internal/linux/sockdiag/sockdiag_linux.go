package sockdiag

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// A Conn answers for the network namespace in which it was opened. It is for
// one goroutine at a time.
type Conn int

// Open returns a Conn for the calling thread's namespace.
func Open() (Conn, error) {
	fd, err := netns.Diagnostics()
	return Conn(fd), err
}

// Close closes the descriptor.
func (c Conn) Close() { _ = unix.Close(int(c)) }

var native = binary.NativeEndian

const (
	stateConnected = 1
	stateClosed    = 7 // also of a UDP socket that is bound and not connected
	stateListen    = 10
)

// Listeners returns the inodes of the TCP or UDP sockets that take what is sent to addr.
// A connected UDP socket counts, although it takes only what its peer sends.
func (c Conn) Listeners(protocol uint8, addr netip.AddrPort) (found []uint32, _ error) {
	for _, family := range []uint8{unix.AF_INET6, unix.AF_INET} {
		request := make([]byte, 56) // struct inet_diag_req_v2
		request[0], request[1] = family, protocol
		native.PutUint32(request[4:], 1<<stateListen)
		if protocol == unix.IPPROTO_UDP {
			native.PutUint32(request[4:], 1<<stateClosed|1<<stateConnected)
		}
		binary.BigEndian.PutUint16(request[8:], addr.Port())
		err := c.dump(request, func(reply []byte) { // struct inet_diag_msg
			if takes(reply, family, addr) {
				found = append(found, native.Uint32(reply[68:]))
			}
		})
		// A kernel may lack IPv6.
		if err != nil && family == unix.AF_INET {
			return nil, err
		}
	}
	return found, nil
}

// Owner returns the user whose TCP socket at from is connected to to. A socket that
// was closed has no user, and is found with -1.
func (c Conn) Owner(from, to netip.AddrPort) (uid int, found bool, _ error) {
	for _, family := range []uint8{unix.AF_INET6, unix.AF_INET} {
		request := make([]byte, 56) // struct inet_diag_req_v2
		request[0], request[1] = family, unix.IPPROTO_TCP
		native.PutUint32(request[4:], ^uint32(1<<stateListen))
		binary.BigEndian.PutUint16(request[8:], from.Port())
		binary.BigEndian.PutUint16(request[10:], to.Port())
		err := c.dump(request, func(reply []byte) { // struct inet_diag_msg
			if endpoint(family, reply[8:], reply[4:]) != from || endpoint(family, reply[24:], reply[6:]) != to {
				return
			}
			uid, found = int(native.Uint32(reply[64:])), true
			if inode := native.Uint32(reply[68:]); inode == 0 {
				uid = -1
			}
		})
		// A kernel may lack IPv6.
		if err != nil && family == unix.AF_INET {
			return 0, false, err
		}
	}
	return uid, found, nil
}

func endpoint(family uint8, address, port []byte) netip.AddrPort {
	ip := netip.AddrFrom16([16]byte(address)).Unmap()
	if family == unix.AF_INET {
		ip = netip.AddrFrom4([4]byte(address))
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port))
}

// takes reports whether the socket in a reply is bound so that it gets what is sent to addr.
func takes(reply []byte, family uint8, addr netip.AddrPort) bool {
	const size, attrV6Only = 72, 11
	if binary.BigEndian.Uint16(reply[4:]) != addr.Port() {
		return false
	}
	bound := boundAddress(reply, family)
	if !bound.IsUnspecified() {
		return bound == addr.Addr()
	}
	v6Only := attribute(reply[size:], attrV6Only)
	dualStack := bound.Is6() && (len(v6Only) == 0 || v6Only[0] == 0)
	return dualStack || bound.Is4() == addr.Addr().Is4()
}

func boundAddress(reply []byte, family uint8) netip.Addr {
	if family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(reply[8:12]))
	}
	return netip.AddrFrom16([16]byte(reply[8:24])).Unmap()
}

// A Unix is a unix socket that has an address.
type Unix struct {
	// Name starts with a NUL byte if the address is abstract.
	Name string
	// Major and Minor number the file system of its file, and Inode is the low
	// half of that file's number.
	Major, Minor, Inode uint32
	// Socket is the inode of the socket itself.
	Socket  uint32
	Listens bool
}

// Bound lists the unix sockets that can be connected or sent to.
func (c Conn) Bound() ([]Unix, error) {
	const showName, showFile, attrName, attrFile, size = 1, 2, 0, 1, 16
	request := make([]byte, 24) // struct unix_diag_req
	request[0] = unix.AF_UNIX
	native.PutUint32(request[4:], ^uint32(0))
	native.PutUint32(request[12:], showName|showFile)
	var sockets []Unix
	err := c.dump(request, func(reply []byte) {
		socket := Unix{
			Name:    string(attribute(reply[size:], attrName)),
			Socket:  native.Uint32(reply[4:]),
			Listens: reply[2] == stateListen,
		}
		if file := attribute(reply[size:], attrFile); len(file) >= 8 {
			device := native.Uint32(file[4:])
			socket.Inode, socket.Major, socket.Minor = native.Uint32(file), device>>20, device&(1<<20-1)
		}
		if socket.Name != "" {
			sockets = append(sockets, socket)
		}
	})
	return sockets, err
}

func attribute(attrs []byte, kind uint16) []byte {
	for len(attrs) >= 4 {
		size := int(native.Uint16(attrs))
		if size < 4 || size > len(attrs) {
			break
		}
		if native.Uint16(attrs[2:]) == kind {
			return attrs[4:size]
		}
		attrs = attrs[min((size+3)&^3, len(attrs)):]
	}
	return nil
}

func (c Conn) dump(request []byte, each func(reply []byte)) error {
	return c.ask(request, unix.NLM_F_DUMP, each)
}

// ask takes flags that make the kernel mark the end of its answer.
func (c Conn) ask(request []byte, flags uint16, each func(reply []byte)) error {
	message := make([]byte, unix.NLMSG_HDRLEN, unix.NLMSG_HDRLEN+len(request))
	native.PutUint32(message, uint32(cap(message)))
	native.PutUint16(message[4:], unix.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(message[6:], unix.NLM_F_REQUEST|flags)
	if _, err := unix.Write(int(c), append(message, request...)); err != nil {
		return err
	}
	buffer := make([]byte, 32<<10)
	for {
		n, err := unix.Read(int(c), buffer)
		if err != nil {
			return err
		}
		replies, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if reply.Header.Type != unix.NLMSG_DONE && reply.Header.Type != unix.NLMSG_ERROR {
				each(reply.Data)
			} else if code := int32(native.Uint32(reply.Data)); code < 0 {
				return unix.Errno(-code)
			} else {
				return nil
			}
		}
	}
}
