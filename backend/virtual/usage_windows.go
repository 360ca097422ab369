package virtual

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var getProcessMemoryInfo = windows.NewLazySystemDLL("kernel32.dll").NewProc("K32GetProcessMemoryInfo")

// memoryOf returns the bytes that a process has committed.
func memoryOf(pid int) (int64, error) {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return 0, err
	}
	defer windows.CloseHandle(process) //nolint:errcheck // it is open
	var counters struct {              // PROCESS_MEMORY_COUNTERS
		_, _         uint32
		_            [6]uintptr
		committed, _ uintptr
	}
	ok, _, err := getProcessMemoryInfo.Call(uintptr(process), uintptr(unsafe.Pointer(&counters)), unsafe.Sizeof(counters))
	if ok == 0 {
		return 0, err
	}
	return int64(counters.committed), nil
}
