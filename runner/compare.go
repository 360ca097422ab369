package runner

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// A Comparison says how a replay differs from the recorded run.
type Comparison struct {
	// Run is the ID of the recorded run.
	Run   string `json:"run"`
	Match bool   `json:"match"`
	// Differences is empty when the status, the output and the denials match.
	Differences []Difference `json:"differences"`
	// Uncompared lists the fields, as in [Difference], that could not be compared at all.
	Uncompared []string `json:"uncompared,omitempty"`
	// Notes says what was not as in the recorded run, or could not be compared.
	Notes []string `json:"notes,omitempty"`
	// Result is the replay's own.
	Result *cordon.Result `json:"result"`
}

// A Difference is one thing that did not match.
type Difference struct {
	// Field is status, stdout, stderr or denials.
	Field string `json:"field"`
	// For a stream these are the first line that differs, if that was stored. A
	// denial is "OP TARGET" on the side that had it.
	Recorded string `json:"recorded"`
	Replayed string `json:"replayed"`
}

func compare(c *record, j *job, result *cordon.Result) *Comparison {
	comparison := &Comparison{Run: c.ID, Differences: []Difference{}, Result: result}
	differ := func(field, recorded, replayed string) {
		comparison.Differences = append(comparison.Differences, Difference{field, recorded, replayed})
	}
	note := func(text string) { comparison.Notes = append(comparison.Notes, text) }
	then, now := c.Result, j.recordedResult(*result)
	was, is := &c.Command, &recipe{Home: paths.Home(), Terminal: c.Command.Terminal}

	if status(then) != status(now) {
		differ("status", status(then), status(now))
	}
	for _, stream := range [][4]string{{"stdout", was.StdoutDigest, then.Stdout, now.Stdout}, {"stderr", was.StderrDigest, then.Stderr, now.Stderr}} {
		if stream[1] != "" && stream[1] != is.digest(stream[3], j.folder()) {
			recorded, replayed := firstDifference(was.comparable(stream[2], c.folder()), is.comparable(stream[3], j.folder()))
			differ(stream[0], recorded, replayed)
		}
	}
	// A checksum is of the bytes as they were, with paths and secrets in them.
	whole := len(then.Checksum) == 16 && len(now.Checksum) == 16 && c.folder() == j.folder() && was.Home == is.Home && !was.Terminal
	for i, field := range []string{"stdout", "stderr"} {
		if whole && then.Checksum[i*8:][:8] != now.Checksum[i*8:][:8] && !slices.ContainsFunc(comparison.Differences, func(d Difference) bool { return d.Field == field }) {
			differ(field, notStored, "different")
		}
	}
	unseen := slices.Concat(then.Enforcement.Missing, now.Enforcement.Missing)
	before, after := denied(then, unseen, was, c.folder()), denied(now, unseen, is, j.folder())
	for _, denial := range before {
		if !slices.Contains(after, denial) {
			differ("denials", denial, "")
		}
	}
	for _, denial := range after {
		if !slices.Contains(before, denial) {
			differ("denials", "", denial)
		}
	}
	comparison.Match = len(comparison.Differences) == 0

	if exceeds(c.Granted, j.standing) {
		note("approvals had widened the recorded run, and a replay does not repeat them")
	}
	if exceeds(j.standing, c.Granted) {
		note("a standing grant widened the replay, and the recorded run did not have it")
	}
	switch {
	case was.StdoutDigest == "":
		comparison.Uncompared = []string{"stdout", "stderr"}
		note("output was not compared, as the recorded run could read a hidden place")
	case result.Truncated && !whole:
		note("only the start and the end of the output were compared; --max-output on the run sets how much")
	case strings.Contains(now.Stdout+now.Stderr, "[redacted]"):
		note("what looks like a secret in the output was not compared")
	}
	if slices.Contains(unseen, "denials") {
		comparison.Uncompared = append(comparison.Uncompared, "denials")
	}
	if slices.Contains(unseen, "denials") || slices.Contains(unseen, "read-denials") {
		note("denials were compared only as far as both runs observed them")
	}
	if c.folder() != j.folder() && !comparison.Match && slices.ContainsFunc(was.Args, func(arg string) bool { return strings.Contains(arg, c.folder()) }) {
		note("the command names the recorded folder " + c.folder() + ", which is another one here")
	}
	if was.Terminal && !comparison.Match {
		note("the recorded run had a terminal and the replay had none, which changes what some programs print")
	}
	return comparison
}

// exceeds reports whether a grant names anything that another does not.
func exceeds(grant, other cordon.Grant) bool {
	return !reflect.DeepEqual(other.Plus(grant), other.Plus(other))
}

func status(result cordon.Result) string {
	return strings.Join(strings.Fields(fmt.Sprint(result.Status, " ", result.Limit, " ", result.ExitCode)), " ")
}

func denied(result cordon.Result, unseen []cordon.Guarantee, c *recipe, folder string) (list []string) {
	const most = 1000 // ten times what a result has
	names := recipe{Home: asRecorded(c.Home)}
	for _, d := range result.Denials[:min(len(result.Denials), most)] {
		if !slices.Contains(unseen, "denials") && (d.Op != cordon.OpRead || !slices.Contains(unseen, "read-denials")) {
			list = append(list, string(d.Op)+" "+names.comparable(asRecorded(d.Target), asRecorded(folder)))
		}
	}
	return list
}

// asRecorded is a name as the audit trail's JSON has it, with U+FFFD for each byte that is not UTF-8.
func asRecorded(name string) string { return string([]rune(name)) }

const notStored = "(not stored)"

func firstDifference(recorded, replayed string) (string, string) {
	for number := 1; recorded != "" || replayed != ""; number++ {
		var a, b string
		a, recorded = cutLine(recorded)
		b, replayed = cutLine(replayed)
		if a == b {
			continue
		}
		if strings.HasSuffix(a, " bytes left out ...]\n") || strings.HasPrefix(recorded, "[... ") && strings.Contains(recorded, " bytes left out ...]\n") {
			break
		}
		return showLine(number, a), showLine(number, b)
	}
	return notStored, "different"
}

func showLine(number int, line string) string {
	if line == "" {
		return fmt.Sprintf("line %d: (none)", number)
	}
	line, _ = capture.Clip(line, 400)
	return fmt.Sprintf("line %d: %q", number, line)
}

func cutLine(text string) (line, rest string) {
	if end := strings.IndexByte(text, '\n'); end >= 0 {
		return text[:end+1], text[end+1:]
	}
	return text, ""
}
