package gitobject

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"os"
	"sort"
	"strings"
)

const (
	maxPacks = 256
	// maxDepth is git's own bound on a chain of deltas.
	maxDepth = 4095
	maxBases = 32 << 20

	indexHeader = "\xfftOc\x00\x00\x00\x02"
	indexNames  = len(indexHeader) + 256*4
)

// A pack is a pack file and its index, of version 2.
type pack struct {
	data, index *os.File
	count       int
}

type position struct {
	pack   *pack
	offset int64
}

func openPacks(dir string) (packs []*pack) {
	entries, _ := readDir(dir)
	for _, entry := range entries {
		name, isIndex := strings.CutSuffix(entry.Name(), ".idx")
		if !isIndex || len(packs) == maxPacks {
			continue
		}
		if p := openPack(dir + "/" + name); p != nil {
			packs = append(packs, p)
		}
	}
	return packs
}

func openPack(stem string) *pack {
	p := &pack{}
	p.index, _ = openRegular(stem + ".idx")
	p.data, _ = openRegular(stem + ".pack")
	if p.data == nil || string(p.indexAt(0, len(indexHeader))) != indexHeader {
		p.close()
		return nil
	}
	p.count = int(binary.BigEndian.Uint32(p.indexAt(indexNames-4, 4)))
	return p
}

func (p *pack) close() {
	_ = p.data.Close()
	_ = p.index.Close()
}

// indexAt gives zeros for what cannot be read. They lead to no object that passes its check.
func (p *pack) indexAt(offset, size int) []byte {
	data := make([]byte, size)
	_, _ = p.index.ReadAt(data, int64(offset))
	return data
}

func (p *pack) find(id []byte) (offset int64, found bool) {
	const crcSize, large = 4, 1 << 31
	at, found := sort.Find(p.count, func(i int) int { return bytes.Compare(id, p.indexAt(indexNames+i*len(id), len(id))) })
	if !found {
		return 0, false
	}
	offsets := indexNames + p.count*(len(id)+crcSize)
	small := binary.BigEndian.Uint32(p.indexAt(offsets+4*at, 4))
	if small < large {
		return int64(small), true
	}
	return int64(binary.BigEndian.Uint64(p.indexAt(offsets+4*p.count+8*int(small-large), 8))), true
}

// The types of a pack's entries.
const (
	offsetDelta = 6
	idDelta     = 7
)

var wholeKinds = map[byte]string{1: "commit", 2: "tree", 3: "blob", 4: "tag"}

func (s *Store) unpack(at position, idSize, depth int) (object, error) {
	if known, ok := s.bases[at]; ok {
		return known, nil
	}
	if depth > maxDepth || at.offset <= 0 || s.spend(0) != nil {
		return object{}, errUnreadable
	}
	// Room for the size and for either kind of reference to a base.
	header := make([]byte, 2*binary.MaxVarintLen64+idSize)
	_, _ = at.pack.data.ReadAt(header, at.offset) // it may be near the end
	_, used := binary.Uvarint(header[:binary.MaxVarintLen64])
	if used <= 0 {
		return object{}, errUnreadable
	}
	entryType := header[0] >> 4 & 7

	var base object
	var err error
	switch entryType {
	case offsetDelta:
		distance, n := baseDistance(header[used:])
		used += n
		base, err = s.unpack(position{at.pack, at.offset - distance}, idSize, depth+1)
	case idDelta:
		base, err = s.readUnchecked(ID(hex.EncodeToString(header[used:used+idSize])), depth+1)
		used += idSize
	}
	if err != nil {
		return object{}, err
	}
	data, err := s.inflate(io.NewSectionReader(at.pack.data, at.offset+int64(used), 2*maxObject))
	if err != nil {
		return object{}, err
	}
	o := object{wholeKinds[entryType], data}
	if entryType >= offsetDelta {
		o = object{base.kind, applyDelta(base.content, data)}
	}
	s.remember(at, o)
	return o, s.spend(len(o.content))
}

func (s *Store) remember(at position, o object) {
	s.basesSize += cap(o.content)
	if s.basesSize > maxBases {
		clear(s.bases)
		s.basesSize = cap(o.content)
	}
	s.bases[at] = o
}

func baseDistance(data []byte) (distance int64, used int) {
	distance = -1
	for more := true; more && used < binary.MaxVarintLen64; used++ {
		distance = (distance+1)<<7 | int64(data[used]&0x7f)
		more = data[used]&0x80 != 0
	}
	return distance, used
}

// applyDelta returns nil for a damaged delta, which then fails the check of its ID.
func applyDelta(base, delta []byte) (result []byte) {
	steps := bytes.NewBuffer(delta)
	for range 2 { // the sizes of the base and of the result
		_, _ = binary.ReadUvarint(steps)
	}
	for steps.Len() > 0 && len(result) <= maxObject {
		step, _ := steps.ReadByte()
		if step&0x80 == 0 {
			result = append(result, steps.Next(int(step))...)
			continue
		}
		offset := sparseNumber(steps, step&0xf)
		size := sparseNumber(steps, step>>4&7)
		if size == 0 {
			size = 1 << 16
		}
		if offset+size > len(base) {
			return nil
		}
		result = append(result, base[offset:offset+size]...)
	}
	return result
}

// sparseNumber reads the bytes of a little-endian number that present has a bit for.
func sparseNumber(from *bytes.Buffer, present byte) (n int) {
	for i := range 4 {
		if present>>i&1 != 0 {
			next, _ := from.ReadByte()
			n |= int(next) << (8 * i)
		}
	}
	return n
}
