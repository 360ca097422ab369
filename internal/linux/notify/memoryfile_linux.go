package notify

import "golang.org/x/sys/unix"

// memoryFile keeps a busy thread's /proc/TID/mem open. Reading that takes half as long as process_vm_readv,
// which checks the permission each time.
type memoryFile struct {
	thread int32
	// reads counts that thread's, since another's.
	reads int
	fd    int
	open  bool
}

// read returns false if it has no file for the thread, as well as if the read fails.
func (m *memoryFile) read(thread int32, address uint64, into []byte) bool {
	const worthOpening = 24
	if thread != m.thread {
		m.close()
		m.thread = thread
	}
	m.reads++
	if m.reads == worthOpening {
		fd, err := unix.Open(Thread(thread).Proc("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		m.fd, m.open = fd, err == nil
	}
	if !m.open {
		return false
	}
	n, err := unix.Pread(m.fd, into, int64(address))
	return err == nil && n == len(into)
}

func (m *memoryFile) close() {
	if m.open {
		_ = unix.Close(m.fd)
	}
	*m = memoryFile{}
}
