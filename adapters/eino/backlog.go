package eino

import (
	"fmt"
	"sync"
	"unicode/utf8"
)

// A backlog is output that has yet to be sent. It is bounded and never blocks, so a
// slow reader neither fills the memory nor makes the command time out.
type backlog struct {
	mu         sync.Mutex
	head, tail []byte
	room, keep int // what head may yet take, and what tail may hold
	dropped    int64
}

func newBacklog(limit int) *backlog { return &backlog{room: limit / 2, keep: limit - limit/2} }

func (b *backlog) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(len(data), b.room)
	b.head, b.tail, b.room = append(b.head, data[:n]...), append(b.tail, data[n:]...), b.room-n
	over := max(len(b.tail)-b.keep, 0)
	b.tail, b.dropped = b.tail[over:], b.dropped+int64(over)
	return len(data), nil
}

// next takes what can be sent now.
func (b *backlog) next() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := whole(b.head)
	text := string(b.head[:n])
	b.head = b.head[n:]
	return text
}

// rest is all that is left, once the command has ended.
func (b *backlog) rest() (text string, truncated bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropped == 0 {
		return string(b.head) + string(b.tail), false
	}
	head, tail := b.head[:whole(b.head)], b.tail
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	cut := len(b.head) - len(head) + len(b.tail) - len(tail)
	return fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", head, b.dropped+int64(cut), tail), true
}

// whole is the length of data without a character that is cut short at its end.
func whole(data []byte) int {
	for i := max(len(data)-utf8.UTFMax+1, 0); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}
