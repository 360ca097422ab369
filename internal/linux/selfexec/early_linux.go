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

// StartEarly starts an init process in the background, for a program that makes one run.
// If that fails, the run tries again and gets the error.
func StartEarly(tryNamespaces bool) {
	early.Lock()
	go func() {
		defer early.Unlock()
		if tryNamespaces {
			early.process = startEarly(InitName, PerSandbox|PerRun)
		}
		if early.process == nil {
			early.process = startEarly(LandlockName, 0)
		}
	}()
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
