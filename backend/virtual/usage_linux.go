package virtual

import (
	"fmt"
	"os"
	"strings"
)

// memoryOf returns the bytes that a process holds, in memory or swapped out.
func memoryOf(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var total int64
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		if name != "VmRSS" && name != "VmSwap" {
			continue
		}
		var kibibytes int64
		if _, err := fmt.Sscan(value, &kibibytes); err != nil {
			return 0, err
		}
		total += kibibytes << 10
	}
	return total, nil
}
