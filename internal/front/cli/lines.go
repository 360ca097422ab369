package cli

import (
	"fmt"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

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
		if d.OtherProgram != "" {
			detail += " and " + textfmt.Word(d.OtherProgram)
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

func requestLines(requests []cordon.Request) (lines []string) {
	for _, r := range requests {
		detail := fmt.Sprint(r.Status)
		if r.Status == 0 {
			detail = "no answer"
		}
		if r.Refused {
			detail += " from Cordon"
		}
		if len(r.Secrets) > 0 {
			detail += ", with " + strings.Join(r.Secrets, " and ")
		}
		if r.Count > 1 {
			detail += fmt.Sprintf(", %d times", r.Count)
		}
		lines = append(lines, textfmt.Line(fmt.Sprintf("%s %s%s (%s)", r.Method, r.Host, r.Path, detail)))
	}
	return lines
}
