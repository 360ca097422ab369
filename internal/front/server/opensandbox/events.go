package opensandbox

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// pingEvery keeps clients and proxies from hanging up on a quiet command.
const pingEvery = 5 * time.Second

type event struct {
	Type          string      `json:"type"`
	Text          string      `json:"text,omitempty"`
	ExecutionTime *int64      `json:"execution_time,omitempty"`
	Error         *eventError `json:"error,omitempty"`
	Timestamp     int64       `json:"timestamp"`
}

type eventError struct {
	Name string `json:"ename"`
	// Value is where the SDKs look for the exit code.
	Value     string   `json:"evalue"`
	Traceback []string `json:"traceback"`
}

// events writes a command's stream. Each event is one line of JSON, so no output can pass for one.
type events struct {
	call *call
	mu   sync.Mutex
	// closed keeps late output from an answer that is over.
	closed bool
}

// open is called with mu held, or before anything else can write.
func (e *events) open(id string) {
	e.call.w.Header().Set("Content-Type", "text/event-stream")
	e.call.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds them back
	e.write(event{Type: "init", Text: id})
}

func (e *events) send(all ...event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.write(all...)
}

// write reports no failure, as one cancels the request, and that the command.
func (e *events) write(all ...event) {
	if e.closed || len(all) == 0 {
		return
	}
	e.call.setWriteTimeout(bodyTimeout)
	for _, one := range all {
		one.Timestamp = time.Now().UnixMilli()
		frame, _ := json.Marshal(one) // it is plain data
		_, _ = e.call.w.Write(append(frame, "\n\n"...))
	}
	e.closed = http.NewResponseController(e.call.w).Flush() != nil
}

func (e *events) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
}

// conclude puts the notices on stderr, so that they show even if the command has succeeded.
func (e *events) conclude(end ending) {
	for _, line := range end.notices {
		e.send(event{Type: "stderr", Text: line + "\n"})
	}
	if end.code == 0 {
		e.send(event{Type: "execution_complete", ExecutionTime: &end.wallMS})
	} else {
		e.send(event{Type: "error", Error: &eventError{"CommandExecError", strconv.Itoa(end.code), end.reasons()}})
	}
}

// maxLine is how much of an unfinished line is held back.
const maxLine = 1 << 20

// lines sends an event for each line, with its end. The SDKs take the end of any event for that of a line.
type lines struct {
	events *events
	stream string
	// rest is guarded by the events' mu.
	rest []byte
}

func (l *lines) Write(data []byte) (int, error) {
	l.events.mu.Lock()
	defer l.events.mu.Unlock()
	var ready []event
	for unread := data; len(unread) > 0; {
		end := bytes.IndexAny(unread, "\r\n") + 1
		if end == 0 {
			l.rest = append(l.rest, unread...)
			break
		}
		if bytes.HasPrefix(unread[end-1:], []byte("\r\n")) {
			end++
		}
		ready = append(ready, event{Type: l.stream, Text: string(l.rest) + string(unread[:end])})
		l.rest, unread = l.rest[:0], unread[end:]
	}
	if len(l.rest) > maxLine {
		end := wholeCharacters(l.rest)
		ready = append(ready, event{Type: l.stream, Text: string(l.rest[:end])})
		l.rest = append(l.rest[:0], l.rest[end:]...)
	}
	l.events.write(ready...)
	return len(data), nil
}

func (l *lines) flush() {
	l.events.mu.Lock()
	defer l.events.mu.Unlock()
	if len(l.rest) > 0 {
		l.events.write(event{Type: l.stream, Text: string(l.rest)})
	}
}
