package denials

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const lateAdvice = " came during the run, too late for a program that walks its directory to read it; " +
	"run the command again"

// LateFileHint is for a file that Landlock has no rule for, in a run where some opens go unobserved.
func LateFileHint(file string) string { return textfmt.Line(file) + lateAdvice }

// DropUnfeltLateFiles takes those hints out of a finished result, except for the files that its output complains of.
func DropUnfeltLateFiles(result *cordon.Result) {
	result.Hints = slices.DeleteFunc(result.Hints, func(hint string) bool {
		file, isLate := strings.CutSuffix(hint, lateAdvice)
		return isLate && !complainsOf(result, path.Base(file))
	})
}

func complainsOf(result *cordon.Result, name string) bool {
	for line := range strings.Lines(ending(result.Stdout) + "\n" + ending(result.Stderr)) {
		if strings.Contains(line, name) && hasAny(strings.ToLower(line), "permission denied", "eacces") {
			return true
		}
	}
	return false
}
