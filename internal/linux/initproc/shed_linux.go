package initproc

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// settled is when a process that is still there will probably stay.
const settled = 500 * time.Millisecond

// ShedPages unmaps the pages of the binary that starting up has touched. A process that
// goes on to wait for hours needs few of them, and the kernel brings those back.
func ShedPages() {
	maps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uint64
	var readOnlyFile bool
	for line := range strings.Lines(string(maps)) {
		fields := strings.Fields(line)
		from, to, isRange := strings.Cut(fields[0], "-")
		switch {
		case isRange:
			start, _ = strconv.ParseUint(from, 16, 64)
			end, _ = strconv.ParseUint(to, 16, 64)
			readOnlyFile = len(fields) > 5 && fields[5][0] == '/' && strings.HasPrefix(fields[1], "r-")
		case readOnlyFile && fields[0] == "Anonymous:" && fields[1] == "0": // so it is all as in the file
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED)
		}
	}
}
