package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/runner"
)

// sensitive reports whether an exception to this rule deserves a second look.
func sensitive(rule cordon.Rule) bool {
	switch rule {
	case cordon.RuleHidden, cordon.RuleProtected, cordon.RuleHostSocket, cordon.RulePrivateAddress, cordon.RuleWithheld:
		return true
	}
	return false
}

// grantLines marks the sensitive ones and puts them last, where they stay on the screen.
func grantLines(grant cordon.Grant, lifts map[string]cordon.Rule) []string {
	var plain, marked []string
	ops := []cordon.Op{cordon.OpRead, cordon.OpWrite, cordon.OpConnect, cordon.OpRequest, cordon.OpSocket, cordon.OpEnv}
	for _, op := range ops {
		for _, target := range access.ByOp(grant)[op] {
			line := fmt.Sprint(op, " ", textfmt.Word(target))
			if info, err := os.Lstat(target); err == nil && info.IsDir() && op.OnPath() {
				line += " and all in it"
			} else if err != nil && op == cordon.OpWrite && lifts != nil {
				line += ", a new file or folder"
			}
			if sensitive(lifts[target]) {
				marked = append(marked, line+" ("+strings.ToUpper(string(lifts[target]))+")")
			} else {
				plain = append(plain, line)
			}
		}
	}
	return append(plain, marked...)
}

func heading(r runner.Request) string {
	switch {
	case r.Kind == runner.KindRetry:
		return "run " + r.Run + " was blocked"
	case r.Kind == runner.KindContinue:
		return "run " + r.Run + " is blocked, and waits"
	case len(r.Runs) > 1 && r.Kind == runner.KindUndo:
		return "the changes of " + plural(len(r.Runs), "run") + " since run " + r.Run + " are to be undone"
	case len(r.Runs) > 0 && r.Kind == runner.KindUndo:
		return "the changes of run " + r.Runs[0] + " are to be undone"
	case len(r.Runs) > 0:
		return "the undo of " + plural(len(r.Runs), "run") + " from run " + r.Runs[0] + " is to be taken back"
	case r.Kind == runner.KindApply:
		return "the preview of run " + r.Run + " is to be applied"
	case r.Kind == runner.KindUndo:
		return "the applied changes of run " + r.Run + " are to be undone"
	case r.Tool == runner.ToolReadLog:
		return "a log of run " + r.Run + " is to be read"
	}
	return "run " + r.Run + " waits to start"
}

// summary is a request in one line.
func summary(r runner.Request) string {
	text := heading(r)
	if r.Reason != "" {
		text += " (" + r.Reason + ")"
	}
	if !r.Grant.Empty() {
		text += "; it asks to " + textfmt.Shorten(strings.Join(grantLines(r.Grant, r.Lifts), ", "), 300)
	}
	return text
}

func describeRequest(to *os.File, r runner.Request) {
	notice("%s", heading(r))
	w := newTable(to)
	requestRows(w, to, r)
	_ = w.Flush()
}

// requestText is what the prompt at a terminal shows, for an agent's own form. It has colours if screen is a terminal.
func requestText(r runner.Request, screen *os.File) string {
	var text strings.Builder
	text.WriteString("Cordon: " + heading(r) + "\n")
	table := newTable(&text)
	requestRows(table, screen, r)
	_ = table.Flush()
	return text.String() + strings.TrimSuffix(question(r), " [y/N] ")
}

// requestRows shows all of the command and all of the grant. The grant comes
// last, so that a long command cannot push it off the screen.
func requestRows(w io.Writer, screen *os.File, r runner.Request) {
	if r.Skill != "" {
		rows(w, "  skill", textfmt.Words([]string{r.Skill, r.Script}))
	}
	rows(w, "  command", textfmt.Words(r.Args))
	if r.Input != "" {
		rows(w, "  input", textfmt.Line(r.Input))
	}
	rows(w, "  in", textfmt.Word(r.Dir))
	if r.Sandbox != "" {
		rows(w, "  sandbox", textfmt.Word(r.Sandbox))
	}
	rows(w, "  with", words(r.Env)...)
	rows(w, "  already allowed", grantLines(r.Allowed, nil)...)
	if r.Tool == runner.ToolReadLog {
		rows(w, "  read", logToRead(r))
	}
	rows(w, "  blocked", some(denialLines(r.Denials), 5, 0)...)
	if r.Reason != "" {
		rows(w, "  note", r.Reason)
	}
	if r.Stated != "" {
		rows(w, "  the agent says", textfmt.Line(r.Stated))
	}
	switch {
	case r.Kind == runner.KindApply || r.Kind == runner.KindUndo:
		rows(w, "  changes", counts(*r.Before.Preview)+"; to see them: cordon diff "+diffArguments(r))
		rows(w, "  files", some(words(r.Before.Changed), 20, r.Before.ChangedOmitted)...)
	case r.Before != nil:
		if r.Preview {
			rows(w, "  preview", "it is discarded, and the command starts on the real files again;",
				"what it did outside the workspace or on the network is not undone")
		}
		changed := some(words(r.Before.Changed), 10, r.Before.ChangedOmitted)
		if slices.Contains(r.Before.Enforcement.Missing, cordon.GuaranteeChanged) {
			changed = []string{"not known, as the run was not observed"}
		} else if len(changed) == 0 {
			changed = []string{"nothing"}
		}
		rows(w, "  already changed", changed...)
		if r.TakesBack {
			rows(w, "  first", "those changes are taken back")
		}
		rows(w, "  not taken back", lines(r.Remains)...)
	}
	label := "  grant"
	for _, line := range grantLines(r.Grant, r.Lifts) {
		rows(w, label, paint(screen, bold, line))
		label = ""
	}
}

func diffArguments(r runner.Request) string {
	switch len(r.Runs) {
	case 0:
		return r.Run
	case 1:
		return r.Runs[0]
	}
	return "--since " + r.Runs[0]
}

func logToRead(r runner.Request) string {
	switch {
	case r.File != "":
		return textfmt.Word(r.File)
	case r.Preview:
		return "its output or its changes"
	}
	return "its output"
}

// sensitiveCounts says how many of each sensitive kind there are, after lead if there are any.
func sensitiveCounts(lifts map[string]cordon.Rule, lead string) (text string) {
	counts := map[cordon.Rule]int{}
	for _, rule := range lifts {
		counts[rule]++
	}
	for _, rule := range slices.Sorted(maps.Keys(counts)) {
		if sensitive(rule) {
			text += fmt.Sprintf("%s%d %s", lead, counts[rule], strings.ToUpper(string(rule)))
			lead = ", "
		}
	}
	return text
}

// question counts the grants, as there may be more than the screen shows.
func question(r runner.Request) string {
	what := fmt.Sprintf("these %d grants", len(r.Lifts)) + sensitiveCounts(r.Lifts, ", ")
	if len(r.Lifts) == 1 {
		what = "this grant"
	}
	switch r.Kind {
	case runner.KindRetry:
		return "Run it once more with " + what + "? [y/N] "
	case runner.KindContinue:
		return "Let it go on with " + what + "? [y/N] "
	case runner.KindApply:
		return "Apply it? [y/N] "
	case runner.KindUndo:
		return "Undo it? [y/N] "
	default:
		return "Allow it? [y/N] "
	}
}
