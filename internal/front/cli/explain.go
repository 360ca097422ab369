package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// explain says in a line or two what the command's own output cannot.
func explain(result *cordon.Result, blocked func(*cordon.Result) []string) {
	switch {
	case result.Status == cordon.StatusTimedOut:
		notice("timed out; --timeout sets the limit")
	case result.Limit != "":
		flag := map[cordon.Limit]string{
			cordon.LimitMemory:    "--memory",
			cordon.LimitProcesses: "--max-procs",
			cordon.LimitOutput:    "--max-total-output",
			cordon.LimitPreview:   "max_size under [preview]",
		}[result.Limit]
		notice("ended at the limit on %s; %s sets it", result.Limit, cmp.Or(flag, "preset under [virtual]"))
	}
	if result.TrailReplaced {
		notice("the state folder was deleted or replaced during the run; "+
			"run %s is recorded in the audit trail that is there now", result.ID)
	}
	if len(result.Conflicts) > 0 {
		notice("some changes were left out, so that no file here is lost; see %s",
			strings.Join(some(words(result.Conflicts), 3, 0), ", "))
	}
	if len(result.SetAside) > 0 {
		notice("a protected file was changed, and is set aside as %s", strings.Join(some(words(result.SetAside), 2, 0), ", "))
	}
	// The command sees only an error number, and Cordon has the reason.
	for _, c := range result.Connections {
		if c.Error != "" && (result.ExitCode != 0 || c.BytesSent > 0) {
			notice("%s is allowed, but the connection failed: %s", c.Host, textfmt.Line(c.Error))
			break
		}
	}
	for _, hint := range result.Hints {
		notice("%s", textfmt.Line(hint))
	}
	if len(result.Logs) > 0 {
		notice("it wrote %s; see: cordon tail %s %s",
			strings.Join(some(logLines(result.Logs), 3, result.LogsOmitted), ", "), result.ID, textfmt.Word(result.Logs[0].Path))
	}
	if result.Kept != "" {
		notice("the scratch folder is kept as %s", textfmt.Word(result.Kept))
	}
	explainPreview(result)
	explainUnsaved(result)
	if result.Left == cordon.LeftEnded && result.Status == cordon.StatusExited && result.Preview == nil {
		notice("what it left running was ended, since an approval or a skill's grant lasts for one run")
	}
	if !result.Restricted {
		return
	}
	for _, line := range blocked(result) {
		notice("%s", line)
	}
}

// suggestShellFlag helps whoever gave shell text as a program's name.
func suggestShellFlag(result *cordon.Result, args []string) {
	const exitNotFound = 127
	if result.ExitCode == exitNotFound && len(args) == 1 && strings.Contains(args[0], " ") {
		notice("to run shell text, put it after -c")
	}
}

// blockedLines offers an elevation only for the denials that it would lift.
func blockedLines(result *cordon.Result) (lines []string) {
	result = denials.CauseFirst(result)
	lifted, unliftable := access.SplitDenials(result)
	if len(unliftable) > 0 {
		format := "blocked %s; no approval can allow it, see: cordon show %s"
		if denials.OnlyTooNew(unliftable) {
			format = "blocked %s; only a later run can use it, see: cordon show %s"
		}
		lines = append(lines, fmt.Sprintf(format, textfmt.Denials(unliftable), result.ID))
	}
	if len(lifted) > 0 {
		const format = "blocked %s; to allow it once, a person can run: cordon elevate %s"
		lines = append(lines, fmt.Sprintf(format, textfmt.Denials(lifted), result.ID))
	}
	if len(lifted) > 0 && lifted[0] == result.Denials[0] {
		slices.Reverse(lines) // the line with the likely cause leads
	}
	return lines
}
