package fleet

import "encoding/binary"

const (
	flagGap = 1 << iota // bytes after received have gone missing
	flagEnd             // the sender has closed, and has nothing after these bytes

	headerSize = 1 + 3*8
)

// A packet has some of a line's bytes, or none, and all that its sender knows. So any later one makes up for it.
type packet struct {
	flags byte
	// offset is where data belongs. The sender has received so many bytes in order, and has read so many of those.
	offset, received, read uint64
	data                   []byte
}

func (p packet) encode() []byte {
	raw := append(make([]byte, 0, headerSize+len(p.data)), p.flags)
	for _, n := range []uint64{p.offset, p.received, p.read} {
		raw = binary.BigEndian.AppendUint64(raw, n)
	}
	return append(raw, p.data...)
}

func decode(raw []byte) (packet, bool) {
	if len(raw) < headerSize {
		return packet{}, false
	}
	number := binary.BigEndian.Uint64
	return packet{raw[0], number(raw[1:]), number(raw[9:]), number(raw[17:]), raw[headerSize:]}, true
}
