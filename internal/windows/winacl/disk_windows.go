package winacl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// Open returns the ledger for this host's files.
func Open(state string) Ledger { return Ledger{State: state, Disk: host{}} }

type host struct{}

// open opens a link itself, and fails if there is one on the way.
func open(path string, rights, share uint32) (*os.File, error) {
	name, err := paths.Long(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, rights, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|share, nil,
		windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return nil, err
	}
	final, err := paths.Final(handle)
	if err == nil && paths.Key(final) != paths.Key(path) {
		err = fmt.Errorf("it now leads to %s", final)
	}
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(handle))
	}
	return os.NewFile(uintptr(handle), path), nil
}

// Hold keeps everyone from moving or removing a path until the file is closed.
func Hold(path string) (*os.File, error) {
	file, err := open(path, windows.FILE_READ_DATA|windows.FILE_READ_ATTRIBUTES|windows.SYNCHRONIZE, 0)
	if err != nil {
		return nil, fmt.Errorf("hold %s in place: %w", path, err)
	}
	return file, nil
}

func (host) Edit(path string, change func(DACL, bool) (DACL, error)) error {
	const rights = windows.READ_CONTROL | windows.WRITE_DAC | windows.FILE_READ_ATTRIBUTES
	file, err := open(path, rights, windows.FILE_SHARE_DELETE)
	if err != nil {
		return err
	}
	defer file.Close()
	handle := windows.Handle(file.Fd())
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(handle, &info); err != nil {
		return err
	}
	list, protected, err := read(handle)
	if err != nil {
		return err
	}
	_, notLink := os.Readlink(path) // nothing may be inherited by way of one
	next, err := change(list, info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0 && notLink != nil)
	if next == nil || err != nil {
		return err
	}
	what := windows.SECURITY_INFORMATION(windows.DACL_SECURITY_INFORMATION)
	if protected {
		what |= windows.PROTECTED_DACL_SECURITY_INFORMATION // it goes on inheriting nothing
	}
	acl := (*windows.ACL)(unsafe.Pointer(&next[0]))
	return windows.SetSecurityInfo(handle, windows.SE_FILE_OBJECT, what, nil, nil, acl, nil)
}

func read(file windows.Handle) (list DACL, protected bool, err error) {
	descriptor, err := windows.GetSecurityInfo(file, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return nil, false, err
	}
	defer runtime.KeepAlive(descriptor)
	control, _, err := descriptor.Control()
	if err != nil {
		return nil, false, err
	}
	acl, _, err := descriptor.DACL()
	if acl == nil || err != nil {
		return nil, false, errors.Join(errors.New("it has no access list, as on FAT and exFAT"), err)
	}
	start := (*byte)(unsafe.Pointer(acl))
	size := binary.LittleEndian.Uint16(unsafe.Slice(start, headerSize)[2:])
	return append(list, unsafe.Slice(start, size)...), control&windows.SE_DACL_PROTECTED != 0, nil
}
