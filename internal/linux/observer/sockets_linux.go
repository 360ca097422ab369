package observer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An address is the bytes of a struct sockaddr.
type address []byte

func (r *request) address() address {
	const maxAddress = 128
	at, size := r.arg(r.value), uint32(r.arg(r.value+1))
	if r.action == actSendMsg {
		header := r.memory(at, 12) // msg_name and msg_namelen
		if header == nil {
			return nil
		}
		at, size = binary.NativeEndian.Uint64(header), binary.NativeEndian.Uint32(header[8:])
	}
	if at == 0 || size < 2 || size > maxAddress {
		return nil
	}
	return r.memory(at, int(size))
}

func (a address) family() uint16 { return binary.NativeEndian.Uint16(a) }

// unixName returns a unix socket's path, or its abstract name with the leading NUL.
func (a address) unixName() string {
	if len(a) <= 2 || a.family() != unix.AF_UNIX {
		return ""
	}
	if a[2] == 0 {
		return string(a[2:])
	}
	path, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(path)
}

func (a address) internet() (netip.AddrPort, bool) {
	var ip netip.Addr
	switch {
	case len(a) >= 8 && a.family() == unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(a[4:8]))
	case len(a) >= 24 && a.family() == unix.AF_INET6:
		ip = netip.AddrFrom16([16]byte(a[8:24])).Unmap()
	default:
		return netip.AddrPort{}, false
	}
	// The kernel takes "any address" to mean this host.
	if ip == netip.IPv4Unspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if ip.IsUnspecified() {
		ip = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])), true
}

func (o *Observer) bind(r *request) answer {
	to, outcome := r.address(), proceed
	var file *place
	if name := to.unixName(); name != "" && name[0] != 0 {
		file = o.resolve(r, unix.AT_FDCWD, name, false)
		outcome = o.judgeSocketFile(r, file)
	}
	if outcome == proceed && o.Bare != nil && !r.held {
		return o.bindBare(r, to, file)
	}
	return outcome
}

func (o *Observer) judgeSocketFile(r *request, p *place) answer {
	if p == nil {
		return o.unplaced(r)
	}
	return o.alter(r, edit{place: p, change: guard.Replace, special: true}, func() error {
		if p.exists() {
			return unix.EADDRINUSE
		}
		return predictCreate(p)
	}, nil)
}

// reach judges a call that connects or sends to an address.
func (o *Observer) reach(r *request) answer {
	to := r.address()
	var socket *place
	outcome := proceed
	if peer, ok := to.internet(); ok {
		outcome = o.reachHost(r, peer)
	} else if name := to.unixName(); strings.HasPrefix(name, "\x00") {
		o.reachAbstract(r, name)
	} else if name != "" {
		socket = o.resolve(r, unix.AT_FDCWD, name, true)
		outcome = o.reachFile(r, socket)
	}
	if outcome == proceed && r.action == actConnect && o.Bare != nil {
		return o.connectBare(r, to, socket)
	}
	if outcome == proceed && r.action == actConnect && (o.Connects || o.grantedLate(socket) || o.Shared && socket != nil && o.mayConnect(socket.path, &socket.stat, true)) {
		return o.connect(r, to, socket)
	}
	return outcome
}

// grantedLate is true for a socket that Landlock knows nothing of.
func (o *Observer) grantedLate(p *place) bool {
	return p != nil && o.Rules.SocketAllowed(p.path) && !o.first.SocketAllowed(p.path)
}

func onHostNetwork(ask func(host DiagConn) bool) bool {
	host, err := OpenDiag()
	if err != nil {
		return false
	}
	defer unix.Close(int(host))
	return ask(host)
}

func (o *Observer) reachAbstract(r *request, name string) {
	has := func(network DiagConn) bool {
		bound, _ := network.Bound()
		return slices.ContainsFunc(bound, func(socket Unix) bool { return socket.Name == name })
	}
	if (!has(o.Network) || o.Bare != nil && !o.ownAbstract(name)) && onHostNetwork(has) {
		o.deny(r, cordon.OpSocket, "@"+strings.TrimRight(name[1:], "\x00"), cordon.RuleHostSocket)
	}
}

func (o *Observer) reachFile(r *request, p *place) answer {
	if p == nil || !p.is(unix.S_IFSOCK) || !p.unseen && p.detour == "" && o.mayConnect(p.path, &p.stat, o.Connects) &&
		(r.action == actConnect || !o.grantedLate(p)) {
		return proceed
	}
	if err := predictConnect(p.path); err != nil {
		return answerFor(err)
	}
	needs := []access.Need{{Op: cordon.OpSocket, Path: p.path}}
	if p.detour != "" {
		needs = append(needs, access.Need{Op: cordon.OpRead, Path: p.detour})
	}
	o.deny(r, cordon.OpSocket, p.path, cordon.RuleHostSocket, needs...)
	return answer(unix.EACCES)
}

// mayConnect reports whether a socket file is granted or the sandbox's own.
// decisive says that Landlock will have no say.
func (o *Observer) mayConnect(path string, stat *unix.Stat_t, decisive bool) bool {
	if o.Rules.SocketAllowed(path) {
		return true
	}
	if v := o.Rules.At(path); !v.Write {
		return false
	} else if (v.Store != access.Host || o.Rules.Previewed(path)) && o.Bare == nil {
		return true
	}
	bound, _ := o.Network.Bound()
	return slices.ContainsFunc(bound, func(socket Unix) bool {
		// Btrfs and overlayfs give stat another device than they give here. Where
		// Landlock enforces, the inode alone is enough to explain.
		sameDevice := socket.Major == unix.Major(stat.Dev) && socket.Minor == unix.Minor(stat.Dev)
		return o.owns(socket) && socket.Inode == uint32(stat.Ino) && (sameDevice || !decisive)
	})
}

// predictConnect finds out whether a socket is alive without its server
// noticing: a datagram socket sends nothing when it connects, and a stream
// socket refuses it for its type only if it is there.
func predictConnect(path string) error {
	file, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(probe)
	if err := unix.Connect(probe, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(file)}); !errors.Is(err, unix.EPROTOTYPE) {
		return err
	}
	return nil
}
