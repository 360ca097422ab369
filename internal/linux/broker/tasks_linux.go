package broker

import (
	"sync"

	"golang.org/x/sys/unix"
)

// tasks is the work that happens beside the calls: goroutines that wait for
// something, and jobs that they bring back to the serving goroutine.
type tasks struct {
	running sync.WaitGroup
	// wake is an eventfd, as the serving goroutine waits in poll.
	wake int

	mu   sync.Mutex
	jobs []func()
}

func newTasks() (*tasks, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return &tasks{wake: wake}, err
}

// start runs work without the broker's lock. Serve waits for it to end.
func (t *tasks) start(work func()) { t.running.Go(work) }

// answerLater is start for work that ends a call. The tracer, for one, may need the lock before that can go on.
func (t *tasks) answerLater(r *request, work func() answer) answer {
	listener, id := r.listener, r.ID
	t.start(func() { reply(listener, id, work()) })
	return answered
}

// post has job run under the broker's lock, between two calls.
func (t *tasks) post(job func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs = append(t.jobs, job)
	_, _ = unix.Write(t.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
}

func (t *tasks) runPosted() {
	t.mu.Lock()
	jobs := t.jobs
	t.jobs = nil
	_, _ = unix.Read(t.wake, make([]byte, 8))
	t.mu.Unlock()
	for _, job := range jobs {
		job()
	}
}

func (t *tasks) close() { _ = unix.Close(t.wake) }
