package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// ModelText words a run for a model. Front ends differ only in how a grant is
// asked for, which the fields say. The zero value points to `cordon elevate`.
type ModelText struct {
	// Ask returns the sentence that says how to ask for the grant of a run. what
	// is "it", or "the rest" if some of the denials cannot be lifted.
	Ask func(what, run string) string
	// Otherwise, if not empty, follows each "no approval can allow", to say what to do then.
	Otherwise string
}

const (
	noOutput       = "[no output]"
	maxTextDenials = 20
)

// Render returns all that a run gave: the output, the error output, how it ended unless
// that was with 0, each denial and what to do about it, conflicts, and what became of its
// background processes. Either argument may be nil.
func (m ModelText) Render(result *cordon.Result, err error) string {
	var lines []string
	if result != nil {
		lines = slices.Concat(outputLines(result), m.Notes(result))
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

// Notes returns the lines of [ModelText.Render] that follow the output.
func (m ModelText) Notes(result *cordon.Result) []string {
	lines := slices.Concat(statusLines(result), denialLines(denials.CauseFirst(result)))
	for _, sentence := range m.Advice(result) {
		lines = append(lines, "["+sentence+"]")
	}
	return append(lines, aftermathLines(result)...)
}

// Advice returns the sentences of [ModelText.Notes] that say what to do about the denials:
// first which of them no approval can lift, and last how to ask for the others.
func (m ModelText) Advice(result *cordon.Result) []string {
	lifted, staying := access.SplitDenials(denials.CauseFirst(result))
	switch {
	case len(lifted) > 0 && len(staying) > 0:
		return []string{m.noApproval(textfmt.Denials(staying), staying), m.ask("the rest", result.ID)}
	case len(lifted) > 0:
		return []string{m.ask("it", result.ID)}
	case len(staying) > 0 || result.Restricted:
		return []string{m.noApproval("it", staying)}
	}
	return nil
}

func (m ModelText) ask(what, run string) string {
	if m.Ask != nil {
		return m.Ask(what, run)
	}
	return fmt.Sprintf("to allow %s once, a person can run: cordon elevate %s", what, run)
}

func (m ModelText) noApproval(what string, staying []cordon.Denial) string {
	if denials.OnlyTooNew(staying) {
		return "only a later run can use " + what + ", as it is new in this one"
	}
	sentence := "no approval can allow " + what
	if m.Otherwise != "" {
		sentence += "; " + m.Otherwise
	}
	return sentence
}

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

func statusLines(r *cordon.Result) (lines []string) {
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
	return lines
}

func denialLines(r *cordon.Result) (lines []string) {
	shown := r.Denials[:min(len(r.Denials), maxTextDenials)]
	for _, d := range shown {
		lines = append(lines, fmt.Sprintf("[blocked] %s %s (%s)", d.Op, shortWord(d.Target), d.Rule))
	}
	if more := len(r.Denials) - len(shown) + r.DenialsOmitted; more > 0 {
		lines = append(lines, fmt.Sprintf("[blocked] %d more", more))
	}
	return lines
}

func aftermathLines(r *cordon.Result) (lines []string) {
	for _, hint := range r.Hints {
		lines = append(lines, "[hint] "+textfmt.Line(hint))
	}
	if r.TrailReplaced {
		lines = append(lines, "[Cordon's state folder was deleted or replaced during the run; tell the user]")
	}
	if len(r.Conflicts) > 0 {
		names := make([]string, len(r.Conflicts))
		for i, name := range r.Conflicts {
			names[i] = shortWord(name)
		}
		lines = append(lines, "[conflict] files that also changed on the host, or may have been moved to a denied name, "+
			"were kept as they are there; see "+textfmt.Some(names, 10))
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
