// Package proctree measures the processes of a PID namespace from its first process.
package proctree

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Sample is what the processes held at one moment.
type Sample struct {
	// Tasks counts processes and threads.
	Tasks int
	// Resident adds up their resident sets, so shared pages count many times.
	Resident int64

	resident map[string]int64
}

// Take samples every process but the caller.
func Take() Sample {
	sample := Sample{resident: map[string]int64{}}
	dir, err := os.Open("/proc")
	if err != nil {
		return sample
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	buffer := make([]byte, 1024)
	for _, pid := range names {
		if pid[0] > '9' || pid == "1" {
			continue
		}
		// Counted from the state, which follows a name that may hold anything.
		const threadsField, residentField = 17, 21
		stat := read("/proc/"+pid+"/stat", buffer)
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > residentField {
			sample.Tasks += int(number(fields[threadsField]))
			sample.resident[pid] = number(fields[residentField]) * int64(os.Getpagesize())
			sample.Resident += sample.resident[pid]
		}
	}
	return sample
}

// Exceeds reports whether the processes and their shared memory folder hold
// more than limit bytes. Shared pages count once, and mapped files not at all,
// since the kernel can drop those.
func (s Sample) Exceeds(limit int64) bool {
	var folder int64
	var shm unix.Statfs_t
	if unix.Statfs("/dev/shm", &shm) == nil {
		folder = int64(shm.Blocks-shm.Bfree) * shm.Bsize
	}
	if s.Resident+folder <= limit {
		return false // without the slow walk of page tables below
	}
	var private, shared int64
	buffer := make([]byte, 2048)
	for pid, resident := range s.resident {
		if rollup := read("/proc/"+pid+"/smaps_rollup", buffer); len(rollup) > 0 {
			private += kibibytes(rollup, "\nPss_Anon:")
			shared += kibibytes(rollup, "\nPss_Shmem:")
		} else if len(read("/proc/"+pid+"/cmdline", buffer)) > 0 {
			private += resident // alive, and not to be looked into
		}
	}
	return private+max(shared, folder) > limit
}

func kibibytes(text []byte, label string) int64 {
	_, rest, _ := bytes.Cut(text, []byte(label))
	value, _, _ := bytes.Cut(rest, []byte("kB"))
	return number(bytes.TrimSpace(value)) << 10
}

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

func read(path string, buffer []byte) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}
