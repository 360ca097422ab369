package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// agentArgs returns the agent's command line, up to any "--". It is nil where there is no Linux /proc.
func agentArgs() []string {
	args := argsOf(agentProcess())
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}

// agentProcess returns the nearest ancestor that is not a shell or the like, or zero.
func agentProcess() int {
	const mostBetween = 16
	between := []string{"sh", "bash", "dash", "zsh", "fish", "ksh", "timeout", "time", "xargs", "flock"}
	pid := os.Getppid()
	for range mostBetween {
		args := argsOf(pid)
		if args == nil {
			return 0
		}
		if !slices.Contains(between, filepath.Base(args[0])) {
			return pid
		}
		pid = parentOf(pid)
	}
	return 0
}

func argsOf(pid int) []string {
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

// parentOf is 0 if the process has gone.
func parentOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	parent, _ := strconv.Atoi(number)
	return parent
}
