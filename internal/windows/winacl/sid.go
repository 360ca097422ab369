// Package winacl draws a write boundary with the access lists of Windows files.
//
// A write-restricted token can write only where one of its restricting SIDs may.
// So an entry opens a place only to the runs whose token is given that entry's SID.
package winacl

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
)

// A SID is a security identifier that belongs to no account: S-1-5-21 and these numbers.
type SID [4]uint32

const sidFormat = "S-1-5-21-%d-%d-%d-%d"

// derive returns the same SID for each spelling of a directory. The state directory
// keeps one user's entries apart from another's.
func derive(state, folder string) SID {
	sum := sha256.Sum256([]byte(strings.ReplaceAll("cordon\x00"+asciiUpper(state)+"\x00"+asciiUpper(folder), `\`, "/")))
	return sidOf(sum[:])
}

// asciiUpper leaves other letters alone, as two directories must never share a SID.
func asciiUpper(text string) string {
	upper := []byte(text)
	for i, c := range upper {
		if 'a' <= c && c <= 'z' {
			upper[i] = c - 'a' + 'A'
		}
	}
	return string(upper)
}

// Fresh returns a SID that no token has had.
func Fresh() SID {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	return sidOf(random[:])
}

func sidOf(data []byte) (s SID) {
	for i := range s {
		s[i] = binary.LittleEndian.Uint32(data[4*i:])
	}
	return s
}

func (s SID) String() string { return fmt.Sprintf(sidFormat, s[0], s[1], s[2], s[3]) }

// MarshalText is String.
func (s SID) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes only what String gives.
func (s *SID) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), sidFormat, &s[0], &s[1], &s[2], &s[3])
	if err != nil || s.String() != string(text) {
		return fmt.Errorf("%.80q is not one of Cordon's SIDs", text)
	}
	return nil
}

// binary is the revision, the count of numbers, the authority and the numbers.
func (s SID) binary() []byte {
	data := []byte{1, 5, 0, 0, 0, 0, 0, 5, 21, 0, 0, 0}
	for _, n := range s {
		data = binary.LittleEndian.AppendUint32(data, n)
	}
	return data
}
