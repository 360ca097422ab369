package opensandbox

import (
	"bytes"
	"fmt"
	"sync"
	"unicode/utf8"
)

// maxTail is how much of a background command's output is sure to be kept.
const maxTail = 1 << 20

// A tail is the end of a background command's two streams.
type tail struct {
	mu      sync.Mutex
	data    []byte
	dropped int
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, data...)
	if len(t.data) > 2*maxTail {
		cut := len(t.data) - maxTail
		t.data, t.dropped = bytes.Clone(t.data[cut:]), t.dropped+cut
	}
	return len(data), nil
}

// note adds lines of our own.
func (t *tail) note(lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, line := range lines {
		if len(t.data) > 0 && t.data[len(t.data)-1] != '\n' {
			t.data = append(t.data, '\n')
		}
		t.data = append(t.data, line+"\n"...)
	}
}

// size takes nil.
func (t *tail) size() int {
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.data)
}

// after returns what follows a count of bytes, and the count to go on from.
func (t *tail) after(cursor int, ended bool) (text []byte, next int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if cursor < t.dropped {
		text = fmt.Appendf(nil, "cordon: %d bytes of output are no longer kept\n", t.dropped-cursor)
	}
	end := len(t.data)
	if !ended {
		end = wholeCharacters(t.data)
	}
	return append(text, t.data[min(max(cursor-t.dropped, 0), end):end]...), t.dropped + end
}

// wholeCharacters returns the length of data without a character that is cut off at its end.
func wholeCharacters(data []byte) int {
	for start := len(data) - 1; start >= 0 && start > len(data)-utf8.UTFMax; start-- {
		if utf8.RuneStart(data[start]) && !utf8.FullRune(data[start:]) {
			return start
		}
	}
	return len(data)
}
