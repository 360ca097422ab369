package notify

import "golang.org/x/sys/unix"

// memoryFiles keeps the /proc/TID/mem of a few busy threads open. Reading that takes half as long as
// process_vm_readv, which checks the permission each time.
type memoryFiles [8]memoryFile

type memoryFile struct {
	thread int32
	reads  int
	fd     int
	open   bool
}

func (files *memoryFiles) of(thread int32) *memoryFile { return &files[int(thread)%len(files)] }

func (files *memoryFiles) close() {
	for i := range files {
		files[i].close()
	}
}

// read returns false if it has no file for the thread, as well as if the read fails.
func (files *memoryFiles) read(thread int32, address uint64, into []byte) bool {
	const worthOpening = 24
	m := files.of(thread)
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
