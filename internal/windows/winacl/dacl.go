package winacl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// The parts of an access control entry, or ACE.
const (
	typeAllow, typeDeny = 0, 1

	flagsInherit  = 0x1 | 0x2 // by files and by directories
	flagInherited = 0x10

	rightsData       = 0x2 | 0x4 | 0x10 | 0x100 // write, append, and both kinds of attributes
	rightDeleteChild = 0x40
	rightDelete      = 0x1_0000
	rightReadControl = 0x2_0000
	rightsSecurity   = 0x4_0000 | 0x8_0000 // change the list, or the owner
	rightSynchronize = 0x10_0000

	// With rightDeleteChild a protected name could be removed in spite of its own entry.
	allowed = rightsData | rightDelete | rightReadControl | rightSynchronize
	// Reading asks for the two rights that this leaves out.
	denied = rightsData | rightDelete | rightDeleteChild | rightsSecurity

	headerSize = 8
)

// A DACL is a file's access list, as Windows lays it out.
type DACL []byte

var errMalformed = errors.New("its access list is malformed")

func (d DACL) aces() (aces [][]byte, err error) {
	if len(d) < headerSize {
		return nil, errMalformed
	}
	rest := []byte(d[headerSize:])
	for range binary.LittleEndian.Uint16(d[4:]) {
		if len(rest) < 4 {
			return nil, errMalformed
		}
		size := int(binary.LittleEndian.Uint16(rest[2:]))
		if size < 4 || size > len(rest) {
			return nil, errMalformed
		}
		aces, rest = append(aces, rest[:size]), rest[size:]
	}
	return aces, nil
}

func (e Entry) ace(folder bool) []byte {
	kind, flags, rights := byte(typeAllow), byte(0), uint32(allowed)
	if e.Deny {
		kind, rights = typeDeny, denied
	}
	if folder {
		flags = flagsInherit
	}
	sid := e.SID.binary()
	return append(binary.LittleEndian.AppendUint32([]byte{kind, flags, byte(8 + len(sid)), 0}, rights), sid...)
}

// edited returns the list with the entry in it or out of it, or nil if it is so already.
// All else stays, in its order.
func (d DACL) edited(e Entry, folder, present bool) (DACL, error) {
	aces, err := d.aces()
	if err != nil {
		return nil, err
	}
	inherited := func(ace []byte) bool { return ace[1]&flagInherited != 0 }
	want, sid := e.ace(folder), e.SID.binary()
	others := slices.DeleteFunc(slices.Clone(aces), func(ace []byte) bool {
		sameSID := len(ace) == len(want) && bytes.HasSuffix(ace, sid)
		return sameSID && ace[0] <= typeDeny && !inherited(ace)
	})
	ours := len(aces) - len(others)
	if !present && ours == 0 {
		return nil, nil
	}
	isWanted := func(ace []byte) bool { return bytes.Equal(ace, want) }
	if present && ours == 1 && slices.ContainsFunc(aces, isWanted) {
		return nil, nil
	}
	if present {
		// The first match decides: a file's own denials, its own grants, then what it inherits.
		at := 0
		for !e.Deny && at < len(others) && !inherited(others[at]) {
			at++
		}
		others = slices.Insert(others, at, want)
	}
	next := append(DACL{d[0], 0, 0, 0, 0, 0, 0, 0}, bytes.Join(others, nil)...)
	if len(next) > math.MaxUint16 {
		return nil, errors.New("its access list is full")
	}
	binary.LittleEndian.PutUint16(next[2:], uint16(len(next)))
	binary.LittleEndian.PutUint16(next[4:], uint16(len(others)))
	return next, nil
}
