// Package capture keeps the head and the tail of a stream of any length, and reads the ends of log files.
package capture

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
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
	// order, if not nil, is told what this stream is given.
	order  *sequencer
	stream int
}

// New returns a buffer whose text has at most limit bytes.
func New(limit int) *Buffer { return &Buffer{limit: limit} }

// Write never fails.
func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.order != nil {
		b.order.note(b.stream, data)
	}
	written := len(data)
	b.total += int64(written)
	b.sum = crc32.Update(b.sum, crc32.IEEETable, data)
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
	return join(head, tail, b.total, b.limit), true
}

// join puts the two ends of a stream of total bytes around a note, in at most limit bytes.
func join(head, tail string, total int64, limit int) string {
	room := (len(fmt.Sprintf(note, total)) + 1) / 2
	if room > limit/4 {
		room = 0 // the limit is too small to spend on a note
	}
	head = head[:min(len(head), limit/2-room)]
	tail = tail[max(len(tail)-(limit-limit/2-room), 0):]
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
		return head + tail
	}
	return head + fmt.Sprintf(note, total-int64(len(head)+len(tail))) + tail
}

// Clip is Text for a string.
func Clip(text string, limit int) (string, bool) {
	if len(text) <= limit {
		return text, false
	}
	return join(text, text, int64(len(text)), limit), true
}

// ClipAgain is Clip for a stream of a result. If the result is truncated, the new
// note also counts what an earlier one stood for.
func ClipAgain(text string, limit int, truncated bool) (string, bool) {
	if len(text) <= limit || !truncated {
		return Clip(text, limit)
	}
	head, tail, omitted := splitAtNote(text)
	if omitted == 0 {
		return Clip(text, limit)
	}
	return join(head, tail, int64(len(head)+len(tail))+omitted, limit), true
}

// notePattern is compiled on first use, as every run links this package.
var notePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\n\[\.\.\. (\d{1,18})` + regexp.QuoteMeta(noteEnd))
})

// splitAtNote takes the note nearest the middle, where a Buffer puts its own. Redaction
// may have moved it since, and the command may have printed others. With none, omitted is 0.
func splitAtNote(text string) (head, tail string, omitted int64) {
	nearest := len(text)
	for _, at := range notePattern().FindAllStringSubmatchIndex(text, -1) {
		before, after := at[0], len(text)-at[1]
		distance := max(before-after, after-before)
		if distance < nearest {
			nearest, head, tail = distance, text[:at[0]], text[at[1]:]
			omitted, _ = strconv.ParseInt(text[at[2]:at[3]], 10, 64) // 18 digits always fit
		}
	}
	return head, tail, omitted
}
