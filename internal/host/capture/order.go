package capture

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// maxTurns bounds an order. Beyond it the middle loses its detail, as the output itself does.
const maxTurns = 1000

// A sequencer notes how the lines of two streams alternate. It counts lines, as redaction changes their lengths.
type sequencer struct {
	mu    sync.Mutex
	lines [2]int
	last  int
	turns [][2]int
}

func (s *sequencer) note(stream int, data []byte) {
	lines := bytes.Count(data, []byte{'\n'})
	if lines == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream < s.last {
		if len(s.turns) == maxTurns {
			s.turns = slices.Delete(s.turns, maxTurns/3, 2*maxTurns/3)
		}
		s.turns = append(s.turns, s.lines)
	}
	s.lines[stream] += lines
	s.last = stream
}

// order returns [cordon.Result.Order].
func (s *sequencer) order() [][2]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.turns) == 0 {
		return nil
	}
	return append(slices.Clone(s.turns), s.lines)
}

// A Piece is a part of standard output, which is Stream 0, or of standard error.
type Piece struct {
	Stream int
	Text   string
}

// Interleave puts two streams together by a [cordon.Result.Order]. Whatever that says, the pieces have all of each.
func Interleave(streams [2]string, order [][2]int, truncated bool) (pieces []Piece) {
	add := func(stream int, text string) {
		if text != "" {
			pieces = append(pieces, Piece{stream, text})
		}
	}
	var readers [2]lineReader
	for stream, text := range streams {
		readers[stream].rest = text
		if truncated && len(order) > 0 {
			readers[stream].allowForCut(order[len(order)-1][stream])
		}
	}
	for _, turn := range order {
		for stream := range readers {
			add(stream, readers[stream].upTo(turn[stream]))
		}
	}
	for stream := range readers {
		add(stream, readers[stream].rest)
	}
	return pieces
}

// A lineReader numbers a stream's lines as they were written.
type lineReader struct {
	rest string
	read int
	// missing lines were left out after the first cutAt.
	cutAt, missing int
}

func (r *lineReader) allowForCut(written int) {
	if head, _, omitted := splitAtNote(r.rest); omitted > 0 {
		const noteLines = 2
		r.cutAt = strings.Count(head, "\n") + noteLines
		r.missing = written - strings.Count(r.rest, "\n")
	}
}

func (r *lineReader) upTo(line int) string {
	if line > r.cutAt {
		line = max(line-r.missing, r.cutAt)
	}
	end := 0
	for ; r.read < line; r.read++ {
		at := strings.IndexByte(r.rest[end:], '\n')
		if at < 0 {
			break
		}
		end += at + 1
	}
	text := r.rest[:end]
	r.rest = r.rest[end:]
	return text
}
