package observer

import (
	"sync"

	"golang.org/x/sys/unix"
)

// An inbox brings work to the observer's goroutine, which waits in poll.
type inbox struct {
	bell int // an eventfd
	mu   sync.Mutex
	jobs []func()
}

func (i *inbox) post(job func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.jobs = append(i.jobs, job)
	_, _ = unix.Write(i.bell, []byte{1, 0, 0, 0, 0, 0, 0, 0})
}

func (i *inbox) work() {
	i.mu.Lock()
	jobs := i.jobs
	i.jobs = nil
	_, _ = unix.Read(i.bell, make([]byte, 8))
	i.mu.Unlock()
	for _, job := range jobs {
		job()
	}
}
