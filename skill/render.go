package skill

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Render returns what a run gave as text for a model: the output, the error
// output, how it ended unless that was with 0, each denial, conflicts, and what
// became of its background processes. Either argument may be nil.
func Render(result *cordon.Result, err error) string {
	var lines []string
	if result != nil {
		lines = slices.Concat(outputLines(result), outcomeLines(result), aftermathLines(result))
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		lines = append(lines, fmt.Sprintf("[refused at the %s gate] %s", refusal.Gate, textfmt.Line(refusal.Error())))
	} else if err != nil {
		lines = append(lines, "[error] "+textfmt.Line(err.Error()))
	}
	if len(lines) == 0 {
		return noOutput
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\ufffd")
}

const noOutput = "[no output]"

func outputLines(r *cordon.Result) (lines []string) {
	if strings.TrimSpace(r.Stdout) != "" {
		lines = append(lines, strings.TrimSuffix(r.Stdout, "\n"))
	}
	if strings.TrimSpace(r.Stderr) != "" {
		lines = append(lines, "[stderr]", strings.TrimSuffix(r.Stderr, "\n"))
	}
	if len(lines) == 0 {
		return []string{noOutput}
	}
	return lines
}

func outcomeLines(r *cordon.Result) (lines []string) {
	switch {
	case r.Status == cordon.StatusTimedOut:
		lines = append(lines, "[timed out]")
	case r.Status == cordon.StatusCanceled:
		lines = append(lines, "[canceled]")
	case r.Limit != "":
		lines = append(lines, fmt.Sprintf("[ended at the limit on %s]", r.Limit))
	case r.Signal != "":
		lines = append(lines, fmt.Sprintf("[ended by %s]", r.Signal))
	}
	if r.ExitCode != 0 {
		lines = append(lines, fmt.Sprintf("[exit code %d]", r.ExitCode))
	}
	const most = 20
	for _, d := range r.Denials[:min(len(r.Denials), most)] {
		lines = append(lines, fmt.Sprintf("[blocked] %s %s (%s)", d.Op, shortWord(d.Target), d.Rule))
	}
	if more := max(len(r.Denials)-most, 0) + r.DenialsOmitted; more > 0 {
		lines = append(lines, fmt.Sprintf("[blocked] %d more", more))
	}
	lifted, staying := access.SplitDenials(r)
	switch {
	case len(lifted) > 0 && len(staying) > 0:
		lines = append(lines, "[no approval can allow "+textfmt.Denials(staying)+"]")
		lines = append(lines, "[to allow the rest once, a person can run: cordon elevate "+r.ID+"]")
	case len(lifted) > 0:
		lines = append(lines, "[to allow it once, a person can run: cordon elevate "+r.ID+"]")
	case len(r.Denials) > 0:
		lines = append(lines, "[no approval can allow it]")
	}
	return lines
}

func aftermathLines(r *cordon.Result) (lines []string) {
	if r.TrailReplaced {
		lines = append(lines, "[Cordon's state folder was deleted or replaced during the run; tell the user]")
	}
	if len(r.Conflicts) > 0 {
		names := make([]string, len(r.Conflicts))
		for i, name := range r.Conflicts {
			names[i] = shortWord(name)
		}
		lines = append(lines, "[conflict] files that also changed on the host, or may have been moved to a denied name, were kept as they are there; see "+textfmt.Some(names, 10))
	}
	if r.Preview != nil && !r.Preview.Expires.IsZero() {
		lines = append(lines, "[this was a preview, so the workspace is unchanged; a person can run: cordon apply "+r.ID+"]")
	} else if r.Preview != nil {
		lines = append(lines, "[this was a preview, and the workspace is unchanged]")
	}
	switch r.Left {
	case cordon.LeftRunning:
		lines = append(lines, "[its background processes go on, as run "+r.ID+"]")
	case cordon.LeftEnded:
		lines = append(lines, "[its background processes were ended]")
	}
	return lines
}

// shortWord is for a name that the command chose, which can be thousands of bytes long.
func shortWord(name string) string { return textfmt.Shorten(textfmt.Word(name), 200) }
