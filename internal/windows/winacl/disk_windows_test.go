package winacl

import (
	"bytes"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestWindowsLaysOutAnEntryTheSameWay(t *testing.T) {
	sid := Fresh()
	for deny, text := range map[bool]string{false: "D:(A;OICI;0x130116;;;", true: "D:(D;OICI;0xd0156;;;"} {
		descriptor, err := windows.SecurityDescriptorFromString(text + sid.String() + ")")
		fixture.Must(t, err)
		acl, _, err := descriptor.DACL()
		fixture.Must(t, err)
		ours := Entry{SID: sid, Deny: deny}.ace(true)
		if theirs := unsafe.Slice((*byte)(unsafe.Pointer(acl)), headerSize+len(ours))[headerSize:]; !bytes.Equal(ours, theirs) {
			t.Errorf("%x is not %x", ours, theirs)
		}
	}
}

func TestWhatIsHeldStaysInPlace(t *testing.T) {
	path := fixture.New(t).Workspace + "/a.txt"
	held, err := Hold(path)
	fixture.Must(t, err)
	if os.Remove(path) == nil || os.Rename(path, path+".moved") == nil {
		t.Error("it went")
	}
	fixture.Must(t, held.Close())
	fixture.Must(t, os.Remove(path))
}
