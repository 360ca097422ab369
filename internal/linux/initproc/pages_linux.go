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
	for _, part := range unchangedParts() {
		_ = part.advise(unix.MADV_NOHUGEPAGE) // or they come back 2 MiB at a time
		_ = part.advise(unix.MADV_DONTNEED)
	}
}

// ShedPagesSoon is for a process that may be about to wait for long.
func ShedPagesSoon() *time.Timer { return time.AfterFunc(settled, ShedPages) }

// MergePages has the kernel keep the binary in huge pages, if it can. They stay so in the page cache, and
// later processes map and unmap them far sooner. The first call copies the binary, and others find little to do.
func MergePages() {
	setting, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if err != nil || strings.Contains(string(setting), "[never]") {
		return
	}
	for _, part := range unchangedParts() {
		if part.advise(unix.MADV_COLLAPSE) != nil {
			return // the kernel cannot, or is short of them
		}
	}
}

// A mapping is a range of this process's addresses.
type mapping struct{ start, end uint64 }

func (m mapping) advise(advice uintptr) error {
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, uintptr(m.start), uintptr(m.end-m.start), advice)
	if errno != 0 {
		return errno
	}
	return nil
}

// unchangedParts returns the read-only mappings of files that are all as in the file.
func unchangedParts() (parts []mapping) {
	maps, _ := os.ReadFile("/proc/self/smaps")
	var part mapping
	var readOnlyFile bool
	for line := range strings.Lines(string(maps)) {
		fields := strings.Fields(line)
		from, to, isRange := strings.Cut(fields[0], "-")
		switch {
		case isRange:
			part.start, _ = strconv.ParseUint(from, 16, 64)
			part.end, _ = strconv.ParseUint(to, 16, 64)
			readOnlyFile = len(fields) > 5 && fields[5][0] == '/' && strings.HasPrefix(fields[1], "r-")
		case readOnlyFile && fields[0] == "Anonymous:" && fields[1] == "0":
			parts = append(parts, part)
		}
	}
	return parts
}
