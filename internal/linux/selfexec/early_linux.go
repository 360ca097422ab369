package selfexec

import (
	"sync"
	"syscall"
)

// An Early is an init process that was started before its run was known.
type Early struct {
	Process
	// Mounts becomes readable as urgent when this process's mounts change.
	Mounts int

	name string
}

// early is locked while its process is being started.
var early struct {
	sync.Mutex
	process *Early
}

// callersCPUs is set once, before any other goroutine of the program runs.
var callersCPUs CPUs

// CallersCPUs returns those that an init process has to take back, or none if [StartEarly] was not called.
func CallersCPUs() CPUs { return callersCPUs }

// StartEarly starts an init process in the background, for a program that makes one run. Call it from an init function.
// If it fails, the run tries again and gets the error.
//
// That process stays off the caller's CPU until it has its command running. Both are busy until then, and the
// scheduler would often queue one behind the other, or wake a sleeping CPU for each request to the tripwires.
func StartEarly(tryNamespaces bool) {
	callersCPUs = ThreadCPUs(0)
	others := callersCPUs.without(currentCPU())
	early.Lock()
	go func() {
		defer early.Unlock()
		thread := syscall.Gettid()
		others.apply(thread)
		defer callersCPUs.Restore(thread)
		if tryNamespaces {
			early.process = startEarly(InitName, PerSandbox|PerRun)
		}
		if early.process == nil {
			early.process = startEarly(LandlockName, 0)
		}
	}()
	// Another thread takes the newest goroutine only after a sleep, and any other at once.
	go func() {}()
}

func startEarly(name string, namespaces uintptr) *Early {
	mounts, err := syscall.Open("/proc/self/mountinfo", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	process, err := Start(name, namespaces)
	if err != nil {
		_ = syscall.Close(mounts)
		return nil
	}
	return &Early{Process: process, Mounts: mounts, name: name}
}

// TakeEarly waits for that process. It returns it to one caller that asks for its argv[0], and nil to any other.
func TakeEarly(name string) *Early {
	early.Lock()
	defer early.Unlock()
	process := early.process
	if process == nil || process.name != name {
		return nil
	}
	early.process = nil
	return process
}
