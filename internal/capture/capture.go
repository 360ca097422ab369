// Package capture keeps the head and the tail of a stream of any length.
package capture

import (
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Buffer is an io.Writer that holds a bounded part of what it is given.
type Buffer struct {
	mu    sync.Mutex
	limit int
	head  []byte
	tail  []byte // a ring once it is full
	next  int    // where the ring starts
	total int64
	sum   uint32
}

// New returns a buffer whose text has at most limit bytes.
func New(limit int) *Buffer { return &Buffer{limit: limit} }

// Write never fails.
func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	written := len(data)
	b.total, b.sum = b.total+int64(written), crc32.Update(b.sum, crc32.IEEETable, data)
	n := min(len(data), b.limit/2-len(b.head))
	b.head, data = append(b.head, data[:n]...), data[n:]
	size := b.limit - b.limit/2
	n = min(len(data), size-len(b.tail))
	b.tail, data = append(b.tail, data[:n]...), data[n:]
	for data = data[max(len(data)-size, 0):]; len(data) > 0; {
		n = copy(b.tail[b.next:], data)
		b.next, data = (b.next+n)%size, data[n:]
	}
	return written, nil
}

// Sum returns the CRC-32 of the whole stream.
func (b *Buffer) Sum() uint32 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sum
}

const (
	noteEnd = " bytes left out ...]\n"
	note    = "\n[... %d" + noteEnd
)

// AfterCut returns what follows the last note in a text that was cut.
func AfterCut(text string) string {
	if i := strings.LastIndex(text, noteEnd); i >= 0 {
		return text[i+len(noteEnd):]
	}
	return text
}

// Text returns the stream, or its two ends around a note of what is left out.
// It cuts between characters.
func (b *Buffer) Text() (text string, truncated bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	head, tail := string(b.head), string(b.tail[b.next:])+string(b.tail[:b.next])
	if b.total <= int64(b.limit) {
		return head + tail, false
	}
	room := (len(fmt.Sprintf(note, b.total)) + 1) / 2
	if room > len(head)/2 {
		room = 0 // the limit is too small to spend on a note
	}
	head, tail = head[:len(head)-room], tail[room:]
	for i := len(head) - 1; i >= max(len(head)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(head[i]) {
			if !utf8.FullRuneInString(head[i:]) {
				head = head[:i]
			}
			break
		}
	}
	for i := 1; i < utf8.UTFMax && tail != "" && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	if room == 0 {
		return head + tail, true
	}
	return head + fmt.Sprintf(note, b.total-int64(len(head)+len(tail))) + tail, true
}

// Clip is Text for a string.
func Clip(text string, limit int) (string, bool) {
	if len(text) <= limit {
		return text, false
	}
	b := New(limit)
	_, _ = b.Write([]byte(text))
	return b.Text()
}
