package runner

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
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
	then := side{result: c.Result, recipe: &c.Command, folder: c.folder()}
	now := side{
		result: j.recordedResult(*result),
		recipe: &recipe{Home: j.account().Home(), Terminal: c.Command.Terminal},
		folder: j.folder(),
	}
	missing := slices.Concat(then.result.Enforcement.Missing, now.result.Enforcement.Missing)

	if status(then.result) != status(now.result) {
		comparison.differ("status", status(then.result), status(now.result))
	}
	comparison.compareOutput(then, now)
	comparison.compareDenials(then.denied(missing), now.denied(missing))
	comparison.Match = len(comparison.Differences) == 0

	if exceeds(c.Granted, j.standing) {
		comparison.note("approvals had widened the recorded run, and a replay does not repeat them")
	}
	if exceeds(j.standing, c.Granted) {
		comparison.note("a standing grant widened the replay, and the recorded run did not have it")
	}
	comparison.noteUncompared(then, now, missing)
	if !comparison.Match {
		comparison.noteCauses(then, now)
	}
	return comparison
}

// A side is one of the two runs that are compared.
type side struct {
	result cordon.Result
	recipe *recipe
	folder string
}

func (c *Comparison) differ(field, recorded, replayed string) {
	c.Differences = append(c.Differences, Difference{field, recorded, replayed})
}

func (c *Comparison) note(text string) { c.Notes = append(c.Notes, text) }

func (c *Comparison) compareOutput(then, now side) {
	for _, stream := range []struct{ field, digest, then, now string }{
		{"stdout", then.recipe.StdoutDigest, then.result.Stdout, now.result.Stdout},
		{"stderr", then.recipe.StderrDigest, then.result.Stderr, now.result.Stderr},
	} {
		if stream.digest != "" && stream.digest != now.recipe.digest(stream.now, now.folder) {
			was := then.recipe.comparable(stream.then, then.folder)
			recorded, replayed := firstDifference(was, now.recipe.comparable(stream.now, now.folder))
			c.differ(stream.field, recorded, replayed)
		}
	}
	if !checksumsComparable(then, now) {
		return
	}
	for i, field := range []string{"stdout", "stderr"} {
		reported := slices.ContainsFunc(c.Differences, func(d Difference) bool { return d.Field == field })
		if !reported && then.result.Checksum[i*8:][:8] != now.result.Checksum[i*8:][:8] {
			c.differ(field, notStored, "different")
		}
	}
}

// checksumsComparable is strict, as a checksum is of the bytes as they were, with paths and secrets in them.
func checksumsComparable(then, now side) bool {
	if len(then.result.Checksum) != 16 || len(now.result.Checksum) != 16 {
		return false
	}
	return then.folder == now.folder && then.recipe.Home == now.recipe.Home && !then.recipe.Terminal
}

func (c *Comparison) compareDenials(before, after []string) {
	for _, denial := range before {
		if !slices.Contains(after, denial) {
			c.differ("denials", denial, "")
		}
	}
	for _, denial := range after {
		if !slices.Contains(before, denial) {
			c.differ("denials", "", denial)
		}
	}
}

func (c *Comparison) noteUncompared(then, now side, missing []cordon.Guarantee) {
	switch {
	case then.recipe.StdoutDigest == "":
		c.Uncompared = []string{"stdout", "stderr"}
		c.note("output was not compared, as the recorded run could read a hidden place")
	case now.result.Truncated && !checksumsComparable(then, now):
		c.note("only the start and the end of the output were compared; --max-output on the run sets how much")
	case strings.Contains(now.result.Stdout+now.result.Stderr, "[redacted]"):
		c.note("what looks like a secret in the output was not compared")
	}
	unobserved := slices.Contains(missing, cordon.GuaranteeDenials)
	if unobserved {
		c.Uncompared = append(c.Uncompared, "denials")
	}
	if unobserved || slices.Contains(missing, cordon.GuaranteeReadDenials) {
		c.note("denials were compared only as far as both runs observed them")
	}
}

// noteCauses names what may explain a difference.
func (c *Comparison) noteCauses(then, now side) {
	namesFolder := func(arg string) bool { return strings.Contains(arg, then.folder) }
	if then.folder != now.folder && slices.ContainsFunc(then.recipe.Args, namesFolder) {
		c.note("the command names the recorded folder " + then.folder + ", which is another one here")
	}
	if then.recipe.Terminal {
		c.note("the recorded run had a terminal and the replay had none, which changes what some programs print")
	}
}

// exceeds reports whether a grant names anything that another does not.
func exceeds(grant, other cordon.Grant) bool {
	return !reflect.DeepEqual(other.Plus(grant), other.Plus(other))
}

func status(result cordon.Result) string {
	return strings.Join(strings.Fields(fmt.Sprint(result.Status, " ", result.Limit, " ", result.ExitCode)), " ")
}

// denied lists the denials of the kinds that both runs observed.
func (s side) denied(missing []cordon.Guarantee) (list []string) {
	if slices.Contains(missing, cordon.GuaranteeDenials) {
		return nil
	}
	const most = 1000 // ten times what a result has
	names := recipe{Home: asRecorded(s.recipe.Home)}
	for _, d := range s.result.Denials[:min(len(s.result.Denials), most)] {
		if d.Op != cordon.OpRead || !slices.Contains(missing, cordon.GuaranteeReadDenials) {
			list = append(list, string(d.Op)+" "+names.comparable(asRecorded(d.Target), asRecorded(s.folder)))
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
		const cutMark = " bytes left out ...]\n"
		cutFollows := strings.HasPrefix(recorded, "[... ") && strings.Contains(recorded, cutMark)
		if strings.HasSuffix(a, cutMark) || cutFollows {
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
