package initproc

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// spareLifetime bounds how long an idle spare holds memory, and mounts that the host has dropped.
const spareLifetime = 2 * time.Minute

// A spare is an init process that was started before its run was known. It gets one run.
type spare struct {
	// wanted is closed by the run that claims it.
	wanted, ready chan struct{}
	sandbox       *Sandbox // nil if it could not be started
	expiry        *time.Timer
	// mounts becomes readable as urgent when this process's mounts change.
	mounts int
	had    string
}

// spares is for the whole process, since nothing in a spare depends on a backend or a tenant.
var spares struct {
	sync.Mutex
	next *spare
	// users counts the calls of KeepSpare that have not been stopped.
	users int
	// backToBack is set if the last run came right after another, which ended at lastEnd.
	backToBack bool
	lastEnd    time.Time
}

// takeEarly returns nil unless [selfexec.StartEarly] has started a process in this role, and it is still of use.
func takeEarly(r role) *Sandbox {
	early := selfexec.TakeEarly(processNames[r])
	if early == nil {
		return nil
	}
	defer unix.Close(early.Mounts)
	s, err := adopt(r, early.Process)
	if err != nil {
		return nil // the run tries again, and gets the error
	}
	if !s.undisturbed(early.Mounts) {
		_ = s.Close() // nothing ran
		return nil
	}
	return s
}

// DropSpare ends a spare that no run has taken.
func DropSpare() {
	for _, r := range []role{ownNamespaces, noNamespaces} {
		if s := takeEarly(r); s != nil {
			_ = s.Close() // nothing ran
		}
	}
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
	spares.users++
	return sync.OnceFunc(func() {
		spares.Lock()
		spares.users--
		last := spares.users == 0
		spares.Unlock()
		if last {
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
	case spares.users == 0 || spares.next != nil:
	case spares.backToBack:
		spares.next = startSpare(0)
	case !running:
		spares.next = startSpare(answering)
	}
	if !running {
		spares.lastEnd = time.Now()
	}
}

func startSpare(delay time.Duration) *spare {
	s := &spare{wanted: make(chan struct{}), ready: make(chan struct{})}
	go func() {
		defer close(s.ready)
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-s.wanted:
			}
		}
		var err error
		s.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			s.had = traits()
			s.sandbox, _ = SpawnAnew() // the run tries again, and gets the error
		}
		s.expiry = time.AfterFunc(spareLifetime, s.drop)
	}()
	return s
}

// detach reports whether s was the next spare, which is true for one caller only.
func (s *spare) detach() bool {
	spares.Lock()
	defer spares.Unlock()
	if spares.next != s {
		return false
	}
	spares.next = nil
	return true
}

// claim waits until s has started. It returns its sandbox to one caller only.
func (s *spare) claim() (sandbox *Sandbox, fresh bool) {
	if !s.detach() {
		return nil, false
	}
	close(s.wanted)
	now := traits()
	<-s.ready
	s.expiry.Stop()
	defer unix.Close(s.mounts)
	if s.sandbox == nil {
		return nil, false
	}
	return s.sandbox, now == s.had && s.sandbox.undisturbed(s.mounts)
}

// undisturbed reports whether this process's mounts are the same, and the spare lives.
// An init process says nothing before its plan, unless it has failed or died.
func (s *Sandbox) undisturbed(mounts int) bool {
	var events int
	err := s.channel.use(syscall.RawConn.Read, func(fd int) (err error) {
		events, err = unix.Poll([]unix.PollFd{
			{Fd: int32(mounts), Events: unix.POLLPRI},
			{Fd: int32(fd), Events: unix.POLLIN},
		}, 0)
		return err
	})
	return err == nil && events == 0
}

func (s *spare) drop() {
	if sandbox, _ := s.claim(); sandbox != nil {
		_ = sandbox.Close() // nothing ran
	}
}

// takeSpare returns nil unless there is a spare that is just like a process started now.
func takeSpare() *Sandbox {
	const shortGap = 5 * time.Millisecond
	spares.Lock()
	s := spares.next
	spares.backToBack = s == nil || time.Since(spares.lastEnd) < shortGap
	spares.Unlock()
	if s == nil {
		return nil
	}
	sandbox, fresh := s.claim()
	if sandbox != nil && !fresh {
		_ = sandbox.Close() // nothing ran
		return nil
	}
	return sandbox
}

var inherited = []string{
	"Umask", "Uid", "Gid", "Groups", "SigIgn", "CapEff", "CapBnd", "NoNewPrivs", "Seccomp_filters", "Cpus_allowed",
}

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
