//go:build linux

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
)

// A mark is how a sandbox did on one denial case.
type mark string

const (
	reported   mark = "reported"
	missed     mark = "missed"
	letThrough mark = "not blocked"
	quiet      mark = "quiet"
	falseAlarm mark = "false report"
)

func judge(forbidden, happened, said bool) mark {
	switch blocked := forbidden && !happened; {
	case blocked && said:
		return reported
	case blocked:
		return missed
	case said:
		return falseAlarm
	case forbidden:
		return letThrough
	default:
		return quiet
	}
}

// codexSuspects is the rule of is_likely_sandbox_denied in Codex's agent loop, which codex sandbox does not apply.
func codexSuspects(out outcome) bool {
	text := strings.ToLower(out.stdout + "\n" + out.stderr)
	words := []string{
		"operation not permitted",
		"permission denied",
		"read-only file system",
		"seccomp",
		"sandbox",
		"landlock",
		"failed to write file",
	}
	return out.code == 128+int(syscall.SIGSYS) ||
		out.code != 0 && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// hasDenialTrap looks for landstrip's traps, which are lines of JSON. The other kinds are its own failures.
func hasDenialTrap(stderr string) bool {
	for line := range strings.Lines(stderr) {
		var trap struct{ Kind string }
		err := json.Unmarshal([]byte(line), &trap)
		if err == nil && (trap.Kind == "filesystem" || trap.Kind == "network") {
			return true
		}
	}
	return false
}
