package notify

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

func (r *Request) copyIn(address uint64, into []byte) bool {
	local := []unix.Iovec{{Base: &into[0], Len: uint64(len(into))}}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}
	n, err := unix.ProcessVMReadv(int(r.Thread), local, remote, 0)
	return err == nil && n == len(into)
}

// Memory returns a copy of the caller's bytes, or nil.
func (r *Request) Memory(address uint64, size int) []byte {
	data := make([]byte, size)
	if size == 0 || !r.copyIn(address, data) {
		return nil
	}
	return data
}

// Text reads a C string. Asked for the same one twice in a row, it returns the same copy.
func (r *Request) Text(address uint64) (string, bool) {
	const piece, page = 256, 4096
	if address == r.textAt && address != 0 {
		return r.lastText, true
	}
	for have := 0; have < len(r.buffer); {
		at := address + uint64(have)
		// A piece never crosses a page, as the next page may not be mapped.
		size := min(piece, int(page-at%page), len(r.buffer)-have)
		next := r.buffer[have : have+size]
		if !r.copyFromFile(at, next) && !r.copyIn(at, next) {
			r.Lost = unix.EFAULT
			break
		}
		if end := bytes.IndexByte(next, 0); end >= 0 {
			r.textAt, r.lastText = address, string(r.buffer[:have+end])
			return r.lastText, true
		}
		have += size
	}
	return "", false
}

// TextAgain is Text that always reads the caller's memory.
func (r *Request) TextAgain(address uint64) (string, bool) {
	r.textAt = 0
	return r.Text(address)
}

// PathText returns the call's first path as the caller spelt it, or "".
func (r *Request) PathText() string {
	text, _ := r.Text(r.Path().Address)
	return text
}

// NewArguments returns the first arguments that an execve gives the new program. It leaves out very long ones.
func (r *Request) NewArguments() (args []string) {
	const most, pointerSize = 128, 8
	var pointer [pointerSize]byte
	for i := uint64(0); i < most && r.copyIn(r.Args[1]+i*pointerSize, pointer[:]); i++ {
		address := binary.NativeEndian.Uint64(pointer[:])
		if address == 0 {
			break
		}
		if arg, ok := r.Text(address); ok {
			args = append(args, arg)
		}
	}
	return args
}

// An Opening is the flags and mode of a call that opens a file.
type Opening struct{ Flags, Mode uint64 }

// Has reports whether all the flags are set.
func (o Opening) Has(flags uint64) bool { return o.Flags&flags == flags }

// Opening decodes a call that opens a file. It also sets Root, if the call asks for one.
func (r *Request) Opening() (Opening, bool) {
	switch r.Action {
	case Creat:
		return Opening{unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC, r.Value()}, true
	case OpenHow:
		how := r.Memory(r.Value(), unix.SizeofOpenHow)
		if how == nil {
			r.Lost = unix.EFAULT
			return Opening{}, false
		}
		if binary.NativeEndian.Uint64(how[16:])&unix.RESOLVE_IN_ROOT != 0 {
			r.Root = r.PathOf(r.Path().Dir)
		}
		return Opening{binary.NativeEndian.Uint64(how), binary.NativeEndian.Uint64(how[8:])}, r.Root != ""
	default:
		return Opening{r.Flags(), r.Value()}, true
	}
}

// NewTimes returns the times that a call sets, which are nil for the present.
func (r *Request) NewTimes() ([]unix.Timespec, bool) {
	if r.Value() == 0 {
		return nil, true
	}
	times := make([]unix.Timespec, 2)
	if r.shape.inSeconds {
		_, err := binary.Decode(r.Memory(r.Value(), 16), binary.NativeEndian, times[:1])
		return []unix.Timespec{{Sec: times[0].Sec}, {Sec: times[0].Nsec}}, err == nil
	}
	_, err := binary.Decode(r.Memory(r.Value(), 32), binary.NativeEndian, times)
	if r.Number != unix.SYS_UTIMENSAT { // the older calls take microseconds
		times[0].Nsec *= 1000
		times[1].Nsec *= 1000
	}
	return times, err == nil
}

// SocketAddress returns a copy of the call's struct sockaddr, or nil.
func (r *Request) SocketAddress() []byte {
	const maxAddress = 128
	at, size := r.Value(), uint32(r.AfterValue(1))
	if r.Action == SendMsg {
		header := r.Memory(at, 12) // msg_name and msg_namelen
		if header == nil {
			return nil
		}
		at, size = binary.NativeEndian.Uint64(header), binary.NativeEndian.Uint32(header[8:])
	}
	if at == 0 || size < 2 || size > maxAddress {
		return nil
	}
	return r.Memory(at, int(size))
}

// SetsInterruptingHandler reports whether a sigaction installs a handler without SA_RESTART.
func (r *Request) SetsInterruptingHandler() bool {
	const sigIgn, saRestart = 1, 0x10000000
	action := r.buffer[:16] // the kernel's struct sigaction starts with the handler and the flags
	if !r.copyIn(r.Args[1], action) {
		return false
	}
	handler, flags := binary.NativeEndian.Uint64(action), binary.NativeEndian.Uint64(action[8:])
	return handler > sigIgn && flags&saRestart == 0
}
