package selfexec

import (
	"syscall"
	"unsafe"
)

// CPUs is an affinity mask. The zero value stands for none.
type CPUs [16]uint64

// ThreadCPUs returns those that a thread may use, or none on a machine with more than fit. Zero is the calling thread.
func ThreadCPUs(thread int) (cpus CPUs) {
	_, _, _ = syscall.RawSyscall(
		syscall.SYS_SCHED_GETAFFINITY, uintptr(thread), unsafe.Sizeof(cpus), uintptr(unsafe.Pointer(&cpus)))
	return cpus
}

// Restore gives a thread these CPUs again, unless there are none.
//
// It first tries no limit at all. A mask has only the CPUs that were usable when it was read,
// and would keep the thread off any that the machine or its container gains later.
func (c *CPUs) Restore(thread int) {
	if *c == (CPUs{}) {
		return
	}
	var all CPUs
	for i := range all {
		all[i] = ^uint64(0)
	}
	all.apply(thread)
	if ThreadCPUs(thread) != *c {
		c.apply(thread)
	}
}

// apply gives them to a thread. The kernel refuses a mask that has none of the process's cpuset, and so the zero value.
func (c *CPUs) apply(thread int) {
	_, _, _ = syscall.RawSyscall(
		syscall.SYS_SCHED_SETAFFINITY, uintptr(thread), unsafe.Sizeof(*c), uintptr(unsafe.Pointer(c)))
}

// without returns a copy that lacks one CPU.
func (c *CPUs) without(cpu uint32) *CPUs {
	rest := *c
	if int(cpu/64) < len(rest) {
		rest[cpu/64] &^= 1 << (cpu % 64)
	}
	return &rest
}

func currentCPU() (cpu uint32) {
	_, _, _ = syscall.RawSyscall(sysGetcpu, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return cpu
}
