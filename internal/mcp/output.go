package mcp

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/capture"
)

const (
	// textPerStream bounds each stream in a run's text.
	textPerStream = 4 << 10
	// longOutput is how much makes a result say how to ask for less.
	longOutput = 32 << 10
)

// brevity is an argument of every tool that returns a run's result.
type brevity struct {
	MaxOutput uint32 `json:"max_output_bytes,omitempty" jsonschema:"Return at most this much of each stream, from its two ends. Give about 8000 if the output may be long. Default and most: 1 MiB, or the user's own limit"`
}

// clipped returns a copy with at most limit bytes of each stream.
func clipped(result *cordon.Result, limit int) *cordon.Result {
	short := *result
	for _, stream := range []*string{&short.Stdout, &short.Stderr} {
		if len(*stream) > limit {
			*stream, short.Truncated = clip(*stream, limit, result.Truncated), true
		}
	}
	return &short
}

// clip keeps the count of what is left out true for a text that may have been cut before.
func clip(text string, limit int, cutBefore bool) string {
	const countRoom = 16
	start, end, earlier := middleNote(text)
	if !cutBefore || earlier == 0 || limit < 16*countRoom {
		text, _ = capture.Clip(text, limit)
		return text
	}
	earlier -= int64(end - start)
	text, _ = capture.Clip(text, limit-countRoom)
	if start, end, count := middleNote(text); count > 0 {
		text = text[:start] + fmt.Sprintf("\n[... %d bytes left out ...]\n", count+earlier) + text[end:]
	}
	return text
}

var note = regexp.MustCompile(`\n\[\.\.\. (\d{1,16}) bytes left out \.\.\.\]\n`)

// middleNote finds the note of package capture, and the count in it.
func middleNote(text string) (start, end int, count int64) {
	from := max(len(text)/2-40, 0)
	at := note.FindStringSubmatchIndex(text[from:min(from+80, len(text))])
	if at == nil {
		return 0, 0, 0
	}
	count, _ = strconv.ParseInt(text[from+at[2]:from+at[3]], 10, 64)
	return from + at[0], from + at[1], count
}
