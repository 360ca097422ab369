package hostcheck

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Memory returns the size of the host's memory in bytes, or zero if that is unknown.
func Memory() int64 {
	var status struct { // MEMORYSTATUSEX
		length, _ uint32
		physical  uint64
		_         [6]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	if ok, _, _ := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx").Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return 0
	}
	return int64(status.physical)
}

// Wine reports whether this is Wine and not Windows.
func Wine() bool {
	return windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
}

// Kernel lists what the system offers.
func Kernel() []Finding {
	version, name := windows.RtlGetVersion(), "Windows"
	if Wine() {
		name = "Wine as Windows"
	}
	return []Finding{{
		Name: "system", OK: true, Detail: fmt.Sprintf("%s %d.%d.%d", name, version.MajorVersion, version.MinorVersion, version.BuildNumber),
		Hint: "experimental: only writes are confined; see docs/windows.md",
	}}
}
