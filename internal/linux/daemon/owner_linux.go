package daemon

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// startTicks returns how long after the boot a process began, or zero if it has ended.
func startTicks(pid int) int64 {
	const stateField, startField = 0, 19
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startField || string(fields[stateField]) == "Z" {
		return 0
	}
	ticks, _ := strconv.ParseInt(string(fields[startField]), 10, 64)
	return max(ticks, 1)
}

// identityOf returns a text that no other process has or will have, or "" if there is no such process.
func identityOf(pid int) string {
	ticks := startTicks(pid)
	if ticks == 0 {
		return ""
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(boot)) + " " + strconv.FormatInt(ticks, 10)
}

// startOf returns a time just before a process began, or the zero time.
func startOf(pid int) time.Time {
	const tick = 10 * time.Millisecond
	var uptime unix.Timespec
	ticks := startTicks(pid)
	if ticks == 0 || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(ticks-1)*tick - time.Duration(uptime.Nano()))
}

// stopWithOwner waits for the sandbox's owner to end.
func (d *daemon) stopWithOwner() {
	owner, err := unix.PidfdOpen(d.sandbox.Owner, 0)
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return // the sandbox ends once it is idle
	}
	for waiting := err == nil; waiting; {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(owner), Events: unix.POLLIN}}, -1)
		waiting = errors.Is(err, unix.EINTR)
	}
	d.stop()
}
