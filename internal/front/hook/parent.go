package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// agentArgs returns the command line of the nearest ancestor that is not a
// shell, up to any "--". It is nil where there is no Linux /proc.
func agentArgs() []string {
	const mostShells = 4
	pid := os.Getppid()
	for range mostShells {
		line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if err != nil {
			return nil
		}
		args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
		if slices.Contains([]string{"sh", "bash", "dash", "zsh", "fish"}, filepath.Base(args[0])) {
			pid = parentOf(pid)
			continue
		}
		end := slices.Index(args, "--")
		if end >= 0 {
			args = args[:end]
		}
		return args
	}
	return nil
}

// parentOf is 0 if the process has gone.
func parentOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	parent, _ := strconv.Atoi(number)
	return parent
}
