//go:build unix

package seatbelt

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A Report is the kernel's note of a call that a profile stopped.
type Report struct {
	Program, Operation, Target string
	Count                      int
}

// LogArgs returns the arguments with which log prints the reports that hold a tag.
func LogArgs(tag string) []string {
	return []string{"stream", "--style", "ndjson", "--predicate", `eventMessage CONTAINS "` + tag + `"`}
}

var reportShape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^(?:([1-9]\d{0,8}) duplicate reports? for )?` +
		`Sandbox: (.*?)\(\d+\) deny\(\d+\) (\S+)(?: (.*))?\n([^\n]+)$`)
})

// parse reads a line of the log. The tag is what follows the message's last
// newline, so a file's name cannot forge one.
func parse(line []byte) (report Report, tag string, ok bool) {
	var entry struct {
		Message string `json:"eventMessage"`
		Sender  string `json:"senderImagePath"`
		Process *int   `json:"processID"`
	}
	if err := json.Unmarshal(line, &entry); err != nil {
		return Report{}, "", false
	}
	// Any process can log these words, but not as the kernel.
	fromKernel := entry.Process != nil && *entry.Process == 0
	if !fromKernel || !strings.HasSuffix(entry.Sender, "/Sandbox") {
		return Report{}, "", false
	}
	parts := reportShape().FindStringSubmatch(entry.Message)
	if parts == nil {
		return Report{}, "", false
	}
	repeats, _ := strconv.Atoi(parts[1])
	return Report{Program: parts[2], Operation: parts[3], Target: parts[4], Count: max(repeats, 1)}, parts[5], true
}
