package sysinfo

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func memory() int64 {
	var status struct { // MEMORYSTATUSEX
		length, _ uint32
		physical  uint64
		_         [6]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	globalMemoryStatusEx := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	ok, _, _ := globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&status)))
	if ok == 0 {
		return 0
	}
	return int64(status.physical)
}
