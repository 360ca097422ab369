package service

import (
	"context"
	"encoding/json"
	"io"
	"sort"
	"sync"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
)

const (
	// maxLog is how much of a run's output waits for a slow follower, who never holds the command up.
	maxLog = 1 << 20
	// maxPage fits a message between servers, however JSON escapes it.
	maxPage = 64 << 10
	// chunkCost is what a chunk counts for besides its text.
	chunkCost = 48
)

// DenialStream has chunks whose text is one denial as JSON.
const DenialStream = "denial"

// A Chunk is a piece of one stream. It ends between characters.
type Chunk struct {
	Stream string `json:"stream"`
	Text   string `json:"text"`
	// End counts the bytes of both streams up to its end.
	End int64 `json:"end"`
	// Exact has Text again if that is not UTF-8, which JSON would change.
	Exact []byte `json:"exact,omitempty"`
}

// A Page is what a follower has not seen yet.
type Page struct {
	// Skipped counts the bytes before Chunks that are no longer at hand.
	Skipped int64   `json:"skipped,omitempty"`
	Chunks  []Chunk `json:"chunks"`
	// Last says that the run has ended, and that nothing follows.
	Last bool `json:"last,omitempty"`
}

type log struct {
	mu     sync.Mutex
	chunks []Chunk
	size   int
	total  int64
	// partial has the start of a character, by stream.
	partial map[string]string
	ended   bool
	// grown is closed and replaced at each change, if someone waits.
	grown chan struct{}

	// A lossless log keeps all past the offset consumed, and room is signalled when that moves.
	lossless bool
	consumed int64
	room     sync.Cond
}

func newLog() *log {
	l := &log{partial: map[string]string{}}
	l.room.L = &l.mu
	return l
}

func (l *log) consume(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.consumed = offset
	l.trim()
	l.room.Broadcast()
}

// trim drops the oldest chunks that nobody needs, down to maxLog.
func (l *log) trim() {
	for l.size > maxLog && (!l.lossless || l.chunks[0].End <= l.consumed) {
		l.size -= len(l.chunks[0].Text) + chunkCost
		l.chunks[0], l.chunks = Chunk{}, l.chunks[1:]
	}
}

func (l *log) addDenials(batch cordon.Activity) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, denial := range batch.Denials {
		text, _ := json.Marshal(denial) // it is plain data
		if len(text) <= maxPage/2 {     // or else only the result has it
			l.add(DenialStream, string(text))
		}
	}
}

type logWriter struct {
	*log
	stream string
}

func (l *log) writer(stream string) io.Writer { return logWriter{l, stream} }

func (w logWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.size > maxLog && !w.ended {
		w.room.Wait()
	}
	text := w.partial[w.stream] + string(data)
	for {
		end := wholeCharacters(text[:min(len(text), maxPage/2)])
		if end == 0 {
			break
		}
		w.add(w.stream, text[:end])
		text = text[end:]
	}
	w.partial[w.stream] = text
	return len(data), nil
}

// wholeCharacters returns the length of text without a character that is cut off at its end.
func wholeCharacters(text string) int {
	for start := len(text) - 1; start >= 0 && start > len(text)-utf8.UTFMax; start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRuneInString(text[start:]) {
			return start
		}
	}
	return len(text)
}

func (l *log) add(stream, text string) {
	l.total += int64(len(text))
	l.chunks = append(l.chunks, Chunk{Stream: stream, Text: text, End: l.total})
	l.size += len(text) + chunkCost
	l.trim()
	l.wake()
}

func (l *log) wake() {
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

func (l *log) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for stream, rest := range l.partial {
		if rest != "" {
			l.add(stream, rest)
		}
	}
	l.ended = true
	l.room.Broadcast()
	l.wake()
}

// read waits for output past an offset. The page is empty if ctx ends first.
func (l *log) read(ctx context.Context, after int64) (page Page) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.total <= after && !l.ended && ctx.Err() == nil {
		if l.grown == nil {
			l.grown = make(chan struct{})
		}
		grown := l.grown
		l.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	next := sort.Search(len(l.chunks), func(i int) bool { return l.chunks[i].End > after })
	for size := 0; next < len(l.chunks); next++ {
		size += len(l.chunks[next].Text) + chunkCost
		if size > maxPage {
			break
		}
		chunk := l.chunks[next]
		if !utf8.ValidString(chunk.Text) {
			chunk.Exact = []byte(chunk.Text)
		}
		page.Chunks = append(page.Chunks, chunk)
	}
	if len(page.Chunks) > 0 {
		page.Skipped = max(page.Chunks[0].End-int64(len(page.Chunks[0].Text))-after, 0)
	}
	page.Last = l.ended && next == len(l.chunks)
	return page
}
