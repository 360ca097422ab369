package mcp

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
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
			*stream, short.Truncated = capture.ClipAgain(*stream, limit, result.Truncated)
		}
	}
	return &short
}
