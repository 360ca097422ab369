package winproc

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/cordon-run/cordon"
)

// The messages with which a job says that it has refused something.
var limitMessages = map[uint32]cordon.Limit{3: cordon.LimitProcesses, 10: cordon.LimitMemory}

// A job holds a process and all that it starts. They end when its handle closes, also if Cordon is killed.
type job struct{ handle, port windows.Handle }

func newJob(limits cordon.Limits) (j job, err error) {
	j.handle, err = windows.CreateJobObject(nil, nil)
	if err != nil {
		return job{}, fmt.Errorf("CreateJobObject: %w", err)
	}
	j.port, err = windows.CreateIoCompletionPort(windows.InvalidHandle, 0, 0, 1)
	if err != nil {
		return job{}, errors.Join(fmt.Errorf("CreateIoCompletionPort: %w", err), windows.CloseHandle(j.handle))
	}
	var info windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	basic := &info.BasicLimitInformation
	// A crash must not wait on a dialog.
	basic.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	basic.ActiveProcessLimit = uint32(min(limits.MaxProcs, math.MaxInt32))
	if limits.MaxProcs > 0 {
		basic.LimitFlags |= windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
	}
	info.JobMemoryLimit = uintptr(min(limits.Memory, math.MaxInt))
	if limits.Memory > 0 {
		basic.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
	}
	port := struct{ key, port windows.Handle }{port: j.port} // JOBOBJECT_ASSOCIATE_COMPLETION_PORT
	err = errors.Join(
		set(j, windows.JobObjectExtendedLimitInformation, &info),
		set(j, windows.JobObjectAssociateCompletionPortInformation, &port),
	)
	if err != nil {
		return job{}, errors.Join(fmt.Errorf("SetInformationJobObject: %w", err), j.close())
	}
	return j, nil
}

// set and query pin what they pass, since it goes as a number and a stack can move.
func set[T any](j job, class uint32, info *T) error {
	var pin runtime.Pinner
	pin.Pin(info)
	defer pin.Unpin()
	size := uint32(unsafe.Sizeof(*info))
	_, err := windows.SetInformationJobObject(j.handle, class, uintptr(unsafe.Pointer(info)), size)
	return err
}

func query[T any](j job, class int32) (*T, error) {
	var pin runtime.Pinner
	info := new(T)
	pin.Pin(info)
	defer pin.Unpin()
	size := uint32(unsafe.Sizeof(*info))
	return info, windows.QueryInformationJobObject(j.handle, class, uintptr(unsafe.Pointer(info)), size, nil)
}

// limit takes a message, and returns the limit if one was hit. Windows only
// fails the call that went over, so the caller ends the job.
func (j job) limit() (hit cordon.Limit, more bool, err error) {
	var message uint32
	var key uintptr
	// The job puts a process ID here, which must not be taken for a pointer.
	var process uintptr
	err = windows.GetQueuedCompletionStatus(j.port, &message, &key, (**windows.Overlapped)(unsafe.Pointer(&process)), 0)
	if errors.Is(err, windows.WAIT_TIMEOUT) {
		return "", false, nil
	}
	return limitMessages[message], err == nil, err
}

type accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
	user, kernel, _, _ int64 // in 100 ns
	_, _, active, _    uint32
}

// empty ends every process, and returns once all are gone.
func (j job) empty() (cordon.Usage, error) {
	for ; ; time.Sleep(time.Millisecond) {
		if err := windows.TerminateJobObject(j.handle, Killed); err != nil {
			return cordon.Usage{}, fmt.Errorf("TerminateJobObject: %w", err)
		}
		used, err := query[accounting](j, windows.JobObjectBasicAccountingInformation)
		if err != nil {
			return cordon.Usage{}, fmt.Errorf("QueryInformationJobObject: %w", err)
		}
		if used.active == 0 {
			peaks, err := query[windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION](j, windows.JobObjectExtendedLimitInformation)
			return cordon.Usage{
				CPUMS:       (used.user + used.kernel) / 10_000,
				MaxRSSBytes: int64(peaks.PeakProcessMemoryUsed),
			}, err
		}
	}
}

func (j job) close() error {
	return errors.Join(windows.CloseHandle(j.handle), windows.CloseHandle(j.port))
}
