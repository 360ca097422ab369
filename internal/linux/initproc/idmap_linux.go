package initproc

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// mapIDs gives the user the same IDs inside. Root gets all, to work on files of any owner as it does outside.
func mapIDs(pid int) error {
	if os.Geteuid() == 0 {
		if err := writeProcFile(pid, "uid_map", ownRanges("uid_map")); err == nil {
			return writeProcFile(pid, "gid_map", ownRanges("gid_map"))
		}
	}
	return errors.Join(
		writeProcFile(pid, "setgroups", "deny"),
		writeProcFile(pid, "uid_map", fmt.Sprintf("%d %[1]d 1", os.Geteuid())),
		writeProcFile(pid, "gid_map", fmt.Sprintf("%d %[1]d 1", os.Getegid())),
	)
}

// ownRanges maps each ID that this process's namespace has to itself.
func ownRanges(file string) (ranges string) {
	data, _ := os.ReadFile("/proc/self/" + file)
	for fields := strings.Fields(string(data)); len(fields) >= 3; fields = fields[3:] {
		ranges += fields[0] + " " + fields[0] + " " + fields[2] + "\n"
	}
	return ranges
}

func writeProcFile(pid int, file, value string) error {
	fd, err := unix.Open(fmt.Sprintf("/proc/%d/%s", pid, file), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	return os.NewSyscallError("write "+file, err)
}
