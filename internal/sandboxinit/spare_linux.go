package sandboxinit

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

// A spare is a first process that was started before its run was known. It has had no plan, and gets one run.
type spare struct {
	ready   chan struct{}
	sandbox *Sandbox // nil if it could not be started
	expiry  *time.Timer
	// mounts becomes readable as urgent when this process's mounts change.
	mounts int
	traits func() string
	had    string
}

// spares is for the whole process, since nothing in a spare depends on a backend or a tenant.
var spares struct {
	sync.Mutex
	next    *spare
	keepers int
}

// NoNamespacesNote is a file in the state folder that says that [Spawn] has been of no use on this host.
const NoNamespacesNote = "/no-namespaces"

// Expect starts the first process for the next [Spawn], in a program that changes none of its [traits].
func Expect() {
	spares.Lock()
	defer spares.Unlock()
	if spares.next == nil {
		spares.next = startSpare(func() string { return "" })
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

func replaceSpare() {
	spares.Lock()
	defer spares.Unlock()
	if spares.keepers > 0 && spares.next == nil {
		spares.next = startSpare(traits)
	}
}

func startSpare(traits func() string) *spare {
	s := &spare{ready: make(chan struct{}), traits: traits}
	go func() {
		defer close(s.ready)
		var err error
		if s.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			s.had = traits()
			s.sandbox, _ = spawnFirst() // the run tries again, and gets the error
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
	now := s.traits()
	<-s.ready
	s.expiry.Stop()
	defer unix.Close(s.mounts)
	if s.sandbox == nil {
		return nil, false
	}
	// A first process says nothing before its plan, unless it has failed or died.
	err := s.sandbox.channel.use(func(fd int) error {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(s.mounts), Events: unix.POLLPRI}, {Fd: int32(fd), Events: unix.POLLIN}}, 0)
		fresh = n == 0
		return err
	})
	return s.sandbox, fresh && err == nil && now == s.had
}

func (s *spare) drop() {
	if sandbox, _ := s.claim(); sandbox != nil {
		_ = sandbox.Close() // nothing ran in it
	}
}

// takeSpare returns nil unless there is a spare that is just like a process started now.
func takeSpare() *Sandbox {
	s := nextSpare()
	if s == nil {
		return nil
	}
	sandbox, fresh := s.claim()
	if sandbox != nil && !fresh {
		_ = sandbox.Close() // nothing ran in it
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
