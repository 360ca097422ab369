package proctree

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Descendants returns their process numbers.
func Descendants() []string { return descendants(strconv.Itoa(os.Getpid())) }

// Below is Descendants for another process.
func Below(ancestor int) (pids []int) {
	for _, pid := range descendants(strconv.Itoa(ancestor)) {
		pids = append(pids, int(number([]byte(pid))))
	}
	return pids
}

// Descends reports whether there is such a process or thread, and whether it descends from another.
func Descends(pid, ancestor int) (found, descends bool) {
	for buffer := make([]byte, 1024); pid > 1; found = true {
		fields := statFields(strconv.Itoa(pid), buffer)
		if len(fields) < 2 {
			return found, false
		}
		pid = int(number(fields[1]))
		if pid == ancestor {
			return true, true
		}
	}
	return found || pid == 1, false
}

func descendants(self string) []string {
	others := slices.DeleteFunc(list("/proc"), func(pid string) bool { return pid[0] > '9' || pid == self })
	if self == "1" {
		return others
	}
	children, buffer := map[string][]string{}, make([]byte, 1024)
	for _, pid := range others {
		if fields := statFields(pid, buffer); len(fields) > 1 {
			children[string(fields[1])] = append(children[string(fields[1])], pid)
		}
	}
	found := children[self]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// A memo spares a subreaper the walk over every process while none is being made.
type memo struct {
	mu     sync.Mutex
	pids   []string
	newest string
	uses   int
}

var known memo

func (m *memo) descendants() []string {
	if os.Getpid() == 1 {
		return Descendants()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// The last field is the newest process number of the namespace.
	load := read("/proc/loadavg", make([]byte, 128))
	if newest := string(load[bytes.LastIndexByte(load, ' ')+1:]); newest != m.newest {
		m.newest, m.uses = newest, 0
	}
	// A process has its number before it is listed, so one walk is not enough.
	m.uses++
	if m.uses <= 2 || m.uses%50 == 0 {
		m.pids = Descendants()
	}
	return m.pids
}

var blind atomic.Bool

// Blind reports whether anything was missed for lack of descriptors. Any process
// of the same user can bring that about, with prlimit.
func Blind() bool { return blind.Load() }

func note(err error) {
	if errors.Is(err, unix.EMFILE) {
		blind.Store(true)
	}
}

func list(path string) []string {
	dir, err := os.Open(path)
	note(err)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return names
}

func read(path string, buffer []byte) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	note(err)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}
