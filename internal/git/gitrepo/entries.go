package gitrepo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// An Entry is a file in git's index.
type Entry struct {
	// Path is from the top of the working tree. It is whatever the index says, and need not be clean.
	Path string
	Stat Stat
	// ID is the blob's, in bytes.
	ID []byte
	// Stage is zero unless a merge is under way.
	Stage int
}

// A Stat is what git noted of a file when it last read it. Each number is cut to 32 bits.
type Stat struct {
	ChangedSec, ChangedNsec, ModifiedSec, ModifiedNsec uint32
	Device, Inode, Mode, User, Group, Size             uint32
}

// Bytes returns the stat data as an index has them.
func (s Stat) Bytes() (data [StatSize]byte) {
	_, _ = binary.Encode(data[:], binary.BigEndian, s) // they fit
	return data
}

// Entries returns the files in the index whose paths are wanted. It finds none in the shared part of a split index,
// and stops after some 16 MiB of them.
func (r *Repo) Entries(wanted func(path string) bool) []Entry {
	data, _ := paths.ReadIn(r.Dir, "index", MaxIndex)
	return entriesIn(data, wanted)
}

// MayTrackBelow reports whether an index has a file below a directory, which is given from the top of
// the working tree. It says yes for an index that it cannot read whole.
func MayTrackBelow(index []byte, dir string) bool {
	prefix := []byte(dir + "/")
	// Before version 4 each path is written out. The extension of a split index is named link.
	spellsPaths := bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00")) && len(index) > 7 && index[7] < 4
	if spellsPaths && !bytes.Contains(index, prefix) && !bytes.Contains(index, []byte("link\x00")) {
		return false
	}
	found := false
	rest, whole := walkIndex(index, func(_ []byte, _ int, path []byte) { found = found || bytes.HasPrefix(path, prefix) })
	return found || !whole || bytes.Contains(rest, []byte("link\x00"))
}

func entriesIn(index []byte, wanted func(path string) bool) (entries []Entry) {
	// A command can write the index, in which a few bytes can stand for a long path.
	const maxPath, maxKept, perEntry = 4096, 16 << 20, 128
	kept := 0
	_, whole := walkIndex(index, func(raw []byte, idSize int, path []byte) {
		if len(path) > maxPath || kept > maxKept || !wanted(string(path)) {
			return
		}
		kept += len(path) + perEntry
		e := Entry{Path: string(path), ID: bytes.Clone(raw[StatSize : StatSize+idSize])}
		e.Stage = int(raw[StatSize+idSize] >> 4 & 3)
		_, _ = binary.Decode(raw, binary.BigEndian, &e.Stat) // an entry starts with them
		entries = append(entries, e)
	})
	if !whole {
		return nil
	}
	return entries
}

// walkIndex visits each entry of an index, and returns the extensions that follow. See gitformat-index(5).
func walkIndex(data []byte, visit func(raw []byte, idSize int, path []byte)) (rest []byte, whole bool) {
	const header, extended, maxPath = 12, 0x40, 64 << 10
	if len(data) < header+sha256.Size || string(data[:4]) != "DIRC" {
		return nil, false
	}
	idSize := sha1.Size
	if sum := sha256.Sum256(data[:len(data)-sha256.Size]); bytes.HasSuffix(data, sum[:]) {
		idSize = sha256.Size
	}
	compressed := binary.BigEndian.Uint32(data[4:]) == 4
	rest = data[header : len(data)-idSize]
	var path []byte
	for range binary.BigEndian.Uint32(data[8:]) {
		end := StatSize + idSize + 2
		if len(rest) < end {
			return nil, false
		}
		if rest[end-2]&extended != 0 {
			end += 2
		}
		dropped := len(path)
		if compressed {
			dropped, end = readOffset(rest, end)
		}
		name, _, found := bytes.Cut(rest[min(end, len(rest)):], []byte{0})
		end += len(name) + 1
		if !compressed {
			end = (end + 7) &^ 7
		}
		if !found || end > len(rest) || len(path) > maxPath {
			return nil, false
		}
		path = append(path[:max(len(path)-dropped, 0)], name...)
		visit(rest[:end], idSize, path)
		rest = rest[end:]
	}
	return rest, true
}

// readOffset reads one of git's numbers of variable width.
func readOffset(data []byte, at int) (n, end int) {
	const most = 1 << 20
	n = -1
	for more := true; more && at < len(data); at++ {
		n = min((n+1)<<7|int(data[at]&0x7f), most)
		more = data[at]&0x80 != 0
	}
	return max(n, 0), at
}
