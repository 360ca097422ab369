package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// explain says in a line or two what the command's own output cannot.
func explain(result *cordon.Result) {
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
		notice("the state folder was deleted or replaced during the run; run %s is recorded in the audit trail that is there now", result.ID)
	}
	if len(result.Conflicts) > 0 {
		notice("some changes were left out, so that no file here is lost; see %s",
			strings.Join(some(words(result.Conflicts), 3, 0), ", "))
	}
	if len(result.SetAside) > 0 {
		notice("a protected file was changed, and is set aside as %s", strings.Join(some(words(result.SetAside), 2, 0), ", "))
	}
	// The command sees only an error number, and Cordon has the reason.
	if i := slices.IndexFunc(result.Connections, func(c cordon.Connection) bool {
		return c.Error != "" && (result.ExitCode != 0 || c.BytesSent > 0)
	}); i >= 0 {
		notice("%s is allowed, but the connection failed: %s",
			result.Connections[i].Host, textfmt.Line(result.Connections[i].Error))
	}
	if len(result.Logs) > 0 {
		notice("it wrote %s; see: cordon tail %s %s",
			strings.Join(some(logLines(result.Logs), 3, result.LogsOmitted), ", "), result.ID, textfmt.Word(result.Logs[0].Path))
	}
	if result.Kept != "" {
		notice("the scratch folder is kept as %s", textfmt.Word(result.Kept))
	}
	explainPreview(result)
	if result.Left == cordon.LeftEnded && result.Status == cordon.StatusExited && result.Preview == nil {
		notice("what it left running was ended, since an approval or a skill's grant lasts for one run")
	}
	if !result.Restricted {
		return
	}
	for _, line := range blockedLines(result) {
		notice("%s", line)
	}
}

// blockedLines offers an elevation only for the denials that it would lift.
func blockedLines(result *cordon.Result) (lines []string) {
	lifted, staying := access.SplitDenials(result)
	if len(staying) > 0 {
		const format = "blocked %s; no approval can allow it, see: cordon show %s"
		lines = append(lines, fmt.Sprintf(format, textfmt.Denials(staying), result.ID))
	}
	if len(lifted) > 0 {
		const format = "blocked %s; to allow it once, a person can run: cordon elevate %s"
		lines = append(lines, fmt.Sprintf(format, textfmt.Denials(lifted), result.ID))
	}
	return lines
}

func words(list []string) []string {
	shown := make([]string, len(list))
	for i, text := range list {
		shown[i] = textfmt.Word(text)
	}
	return shown
}

func lines(list []string) []string {
	shown := make([]string, len(list))
	for i, text := range list {
		shown[i] = textfmt.Line(text)
	}
	return shown
}

// some returns the first lines, and one that counts the rest.
func some(lines []string, most, omitted int) []string {
	kept := min(len(lines), most)
	omitted += len(lines) - kept
	if omitted > 0 {
		return append(lines[:kept:kept], fmt.Sprintf("and %d more", omitted))
	}
	return lines
}

func denialLines(denials []cordon.Denial) (lines []string) {
	for _, d := range denials {
		detail := string(d.Rule)
		if d.Program != "" {
			detail += ", by " + textfmt.Word(d.Program)
		}
		if d.Count > 1 {
			detail += fmt.Sprintf(", %d times", d.Count)
		}
		lines = append(lines, fmt.Sprintf("%s %s (%s)", d.Op, textfmt.Word(d.Target), detail))
	}
	return lines
}

func logLines(logs []cordon.Log) (lines []string) {
	for _, log := range logs {
		lines = append(lines, fmt.Sprintf("%s (%s)", textfmt.Word(log.Path), plural(log.Size, "byte")))
	}
	return lines
}

func connectionLines(connections []cordon.Connection) (lines []string) {
	for _, c := range connections {
		detail := fmt.Sprintf("at %s, %s sent, %d received", c.Address, plural(c.BytesSent, "byte"), c.BytesReceived)
		if c.Error != "" {
			detail = "failed: " + c.Error
		}
		lines = append(lines, textfmt.Line(fmt.Sprintf("%s (%s, %s)", c.Host, plural(c.Count, "time"), detail)))
	}
	return lines
}
