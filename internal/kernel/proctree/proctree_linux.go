// Package proctree finds and measures the processes that descend from the caller,
// which is the first of its PID namespace or else a subreaper.
package proctree

import (
	"bytes"
	"maps"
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
	// SharesMemory says that /dev/shm and the System V segments are the host's, and do not count.
	SharesMemory bool

	// work has a number for each process that grows when it runs.
	work     map[string]int64
	resident map[string]int64
	files    map[uint64]int64 // the sizes of memfd files, by inode
}

// Take samples the descendants, and if asked their memory files.
func Take(memoryFiles bool) Sample {
	sample := Sample{work: map[string]int64{}, resident: map[string]int64{}, files: map[uint64]int64{}}
	buffer := make([]byte, 1024)
	for _, pid := range known.descendants() {
		fields := statFields(pid, buffer)
		sample.work[pid] = workOf(fields)
		threads, resident := statusOf(fields)
		sample.Tasks += threads
		// A main thread that has exited shows no memory. Any other one does.
		if resident == 0 && threads > 1 {
			if tasks := list("/proc/" + pid + "/task"); len(tasks) > 0 {
				pid += "/task/" + tasks[len(tasks)-1]
				_, resident = status(pid, buffer)
			}
		}
		sample.resident[pid] = resident
		sample.Resident += resident
		if memoryFiles {
			sample.addFiles("/proc/"+pid+"/fd/", buffer)
		}
	}
	return sample
}

// statFields starts at the state, which follows a name that may hold anything.
func statFields(pid string, buffer []byte) [][]byte {
	stat := read("/proc/"+pid+"/stat", buffer)
	return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
}

func status(pid string, buffer []byte) (threads int, resident int64) {
	return statusOf(statFields(pid, buffer))
}

// workOf adds up a process's page faults and CPU time. It is -1 for one that has gone.
func workOf(fields [][]byte) int64 {
	const first, last = 7, 14
	if len(fields) <= last {
		return -1
	}
	var work int64
	for _, field := range fields[first : last+1] {
		work += number(field)
	}
	return work
}

// SameWork reports whether the same processes have done no work to speak of between two samples.
func (s Sample) SameWork(other Sample) bool { return maps.Equal(s.work, other.work) }

// Unchanged reports whether no process of the sample has ended or done any work to speak of since.
func (s Sample) Unchanged() bool {
	buffer := make([]byte, 1024)
	for pid, work := range s.work {
		if workOf(statFields(pid, buffer)) != work {
			return false
		}
	}
	return len(s.work) > 0
}

func statusOf(fields [][]byte) (threads int, resident int64) {
	const threadsField, residentField = 17, 21
	if len(fields) <= residentField {
		return 0, 0
	}
	return int(number(fields[threadsField])), number(fields[residentField]) * int64(os.Getpagesize())
}

func (s Sample) addFiles(dir string, buffer []byte) {
	for _, fd := range list(dir) {
		var stat unix.Stat_t
		n, _ := unix.Readlink(dir+fd, buffer)
		if bytes.HasPrefix(buffer[:max(n, 0)], []byte("/memfd:")) && unix.Stat(dir+fd, &stat) == nil {
			s.files[stat.Ino] = stat.Blocks * 512
		}
	}
}

// unmapped returns the shared memory that is held whether or not it is mapped.
func (s Sample) unmapped() (size int64) {
	for _, file := range s.files {
		size += file
	}
	if s.SharesMemory {
		return size
	}
	var shm unix.Statfs_t
	if unix.Statfs("/dev/shm", &shm) == nil {
		size += int64(shm.Blocks-shm.Bfree) * shm.Bsize
	}
	const residentColumn = 14
	segments, err := os.ReadFile("/proc/sysvipc/shm")
	note(err)
	for line := range bytes.Lines(segments) {
		if fields := bytes.Fields(line); len(fields) > residentColumn {
			size += number(fields[residentColumn])
		}
	}
	return size
}

// Exceeds reports whether the processes and their shared memory hold
// more than limit bytes. Shared pages count once, and mapped files not at all,
// since the kernel can drop those.
func (s Sample) Exceeds(limit int64) bool {
	held := s.unmapped()
	if s.Resident+held <= limit {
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
	return private+max(shared, held) > limit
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

// Threads counts those of the whole PID namespace.
func Threads() (total int) {
	buffer := make([]byte, 1024)
	for _, pid := range list("/proc") {
		if pid[0] <= '9' {
			threads, _ := status(pid, buffer)
			total += threads
		}
	}
	return total
}

// HostThreads counts those of every namespace.
func HostThreads() int {
	_, rest, _ := bytes.Cut(read("/proc/loadavg", make([]byte, 128)), []byte("/"))
	total, _, _ := bytes.Cut(rest, []byte(" "))
	return int(number(total))
}
