package initproc

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// spareLasts bounds how long an idle spare holds memory, and mounts that the host has dropped.
const spareLasts = 2 * time.Minute

// An Ahead is what a boundary that was built before its run holds on the host.
type Ahead interface {
	// Discard closes the sandbox, which is nil if it never started, and then lets go of the rest.
	Discard(*Sandbox)
}

// A spare is a first process that was started before its run was known. It gets one run.
type spare struct {
	// wanted is closed by the run that claims it.
	wanted, ready chan struct{}
	sandbox       *Sandbox // nil if it could not be started
	expiry        *time.Timer
	// mounts becomes readable as urgent when this process's mounts change.
	mounts int
	traits func() string
	had    string
	// ahead is set once it has a plan, and planned is done when that has been sent.
	ahead   Ahead
	failed  bool
	planned sync.WaitGroup
}

// spares is for the whole process, since nothing in a spare depends on a backend or a tenant.
var spares struct {
	sync.Mutex
	next    *spare
	keepers int
	// hurried is set if the last run came on the heels of another, which ended at rested.
	hurried bool
	rested  time.Time
}

// NoNamespacesNote is a file in the state folder that says that [Spawn] has been of no use on this host.
const NoNamespacesNote = "/no-namespaces"

// Expect starts the first process for the next [Spawn], in a program that changes none of its [traits].
func Expect() {
	spares.Lock()
	defer spares.Unlock()
	if spares.next == nil {
		spares.next = startSpare(func() string { return "" }, 0)
	}
}

// DropSpare ends a spare that no run has taken.
func DropSpare() {
	if s := nextSpare(); s != nil {
		s.drop()
	}
}

func nextSpare() *spare {
	spares.Lock()
	defer spares.Unlock()
	return spares.next
}

// KeepSpare makes each command that starts in new namespaces leave a spare for the next, until stop is called.
func KeepSpare() (stop func()) {
	spares.Lock()
	defer spares.Unlock()
	spares.keepers++
	return sync.OnceFunc(func() {
		spares.Lock()
		spares.keepers--
		last := spares.keepers == 0
		if spares.Unlock(); last {
			DropSpare()
		}
	})
}

// replaceSpare waits for the end of a run, with which it would compete, unless the next is likely to follow at once.
func replaceSpare(running bool) {
	spares.Lock()
	defer spares.Unlock()
	const answering = 2 * time.Millisecond // for the result to reach its caller
	switch {
	case spares.keepers == 0 || spares.next != nil:
	case spares.hurried:
		spares.next = startSpare(traits, 0)
	case !running:
		spares.next = startSpare(traits, answering)
	}
	if !running {
		spares.rested = time.Now()
	}
}

// BuildSpare starts the spare on a plan that the next run is likely to have. It reports whether there
// was a spare to do so, which then owns ahead. prepare and then build are called in the background.
func BuildSpare(ahead Ahead, prepare func(), build func(*Sandbox) error) bool {
	spares.Lock()
	defer spares.Unlock()
	s := spares.next
	if s == nil || s.ahead != nil || spares.keepers == 0 {
		return false
	}
	s.ahead = ahead
	s.planned.Go(func() {
		prepare()
		if <-s.ready; s.sandbox != nil {
			s.failed = build(s.sandbox) != nil
		}
	})
	return true
}

func startSpare(traits func() string, delay time.Duration) *spare {
	s := &spare{wanted: make(chan struct{}), ready: make(chan struct{}), traits: traits}
	go func() {
		defer close(s.ready)
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-s.wanted:
			}
		}
		var err error
		if s.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			s.had = traits()
			s.sandbox, _ = SpawnAnew() // the run tries again, and gets the error
		}
		s.expiry = time.AfterFunc(spareLasts, s.drop)
	}()
	return s
}

// claim waits until s has started. It returns its sandbox to one caller only.
func (s *spare) claim() (sandbox *Sandbox, fresh bool) {
	spares.Lock()
	mine := spares.next == s
	if mine {
		spares.next = nil
	}
	if spares.Unlock(); !mine {
		return nil, false
	}
	close(s.wanted)
	now := s.traits()
	<-s.ready
	s.planned.Wait()
	s.expiry.Stop()
	defer unix.Close(s.mounts)
	if s.sandbox == nil {
		s.discard()
		return nil, false
	}
	s.sandbox.Ahead = s.ahead
	// A first process says nothing before its command, unless it has failed or died.
	err := s.sandbox.channel.use(func(fd int) error {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(s.mounts), Events: unix.POLLPRI}, {Fd: int32(fd), Events: unix.POLLIN}}, 0)
		fresh = n == 0
		return err
	})
	return s.sandbox, fresh && err == nil && !s.failed && now == s.had
}

func (s *spare) drop() {
	if sandbox, _ := s.claim(); sandbox != nil {
		s.discard()
	}
}

// discard has no failure to report, as nothing ran.
func (s *spare) discard() {
	if s.ahead != nil {
		s.ahead.Discard(s.sandbox)
	} else if s.sandbox != nil {
		_ = s.sandbox.Close()
	}
}

// takeSpare returns nil unless there is a spare that is just like a process started now.
func takeSpare() *Sandbox {
	const heels = 5 * time.Millisecond
	spares.Lock()
	s := spares.next
	spares.hurried = s == nil || time.Since(spares.rested) < heels
	if spares.Unlock(); s == nil {
		return nil
	}
	sandbox, fresh := s.claim()
	if sandbox != nil && !fresh {
		s.discard()
		return nil
	}
	return sandbox
}

var inherited = []string{"Umask", "Uid", "Gid", "Groups", "SigIgn", "CapEff", "CapBnd", "NoNewPrivs", "Seccomp_filters", "Cpus_allowed"}

// traits is what a child inherits and a program can change, such as by dropping its privileges.
func traits() string {
	var all strings.Builder
	status, _ := os.ReadFile("/proc/self/status")
	for line := range strings.Lines(string(status)) {
		if name, _, _ := strings.Cut(line, ":"); slices.Contains(inherited, name) {
			all.WriteString(line)
		}
	}
	limits, _ := os.ReadFile("/proc/self/limits")
	group, _ := os.ReadFile("/proc/self/cgroup")
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, os.Getpid())
	var root unix.Stat_t
	_ = unix.Stat("/", &root)
	fmt.Fprintf(&all, "%s%s%d %d %d", limits, group, priority, root.Dev, root.Ino)
	return all.String()
}
