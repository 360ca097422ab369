package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
)

const eventStream = "text/event-stream"

const eventsAbout = "Server-sent events, each with JSON as its data: " +
	"accepted, then stdout, stderr, denial and skipped, and at last result or error. " +
	"An event's id is the offset to go on from"

// events writes server-sent events. Each one's data is one line of JSON, so no output can pass for an event.
type events struct{ *call }

func (c *call) openEvents() events {
	c.w.Header().Set("Content-Type", eventStream)
	c.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds them back
	c.w.WriteHeader(http.StatusOK)
	return events{c}
}

func (e events) write(text string) error {
	setWriteTimeout(e.w, bodyTimeout)
	if _, err := io.WriteString(e.w, text); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}

func event(name string, id int64, data any) string {
	line, _ := json.Marshal(data) // all are plain data
	if id > 0 {
		name += fmt.Sprint("\nid: ", id)
	}
	return fmt.Sprintf("event: %s\ndata: %s\n\n", name, line)
}

func (e events) send(name string, data any) error { return e.write(event(name, 0, data)) }

func (e events) page(page service.Page) error {
	var text strings.Builder
	if page.Skipped > 0 {
		text.WriteString(event("skipped", 0, api.Count{Bytes: page.Skipped}))
	}
	for _, chunk := range page.Chunks {
		text.WriteString(event(chunk.Stream, chunk.End, dataOf(chunk)))
	}
	return e.write(cmp.Or(text.String(), ":\n\n")) // a comment keeps proxies from hanging up
}

func dataOf(chunk service.Chunk) any {
	if chunk.Stream == service.DenialStream {
		return json.RawMessage(chunk.Text)
	}
	return api.Output{Text: chunk.Text, Base64: chunk.Exact}
}

// end leaves the output out of the result, as it has been sent.
func (e events) end(result *cordon.Result, err error) {
	if err != nil {
		_, document := explain(e.ctx, err)
		_ = e.send("error", e.manner.Worded(document)) // the client may have gone
		return
	}
	_ = e.send("result", e.manner.Result(result, true)) // the same
}

func (c *call) follow(run trail.Run, after int64) {
	events := c.openEvents()
	if err := events.send("accepted", api.AcceptedRun{ID: run.ID, Status: run.Status}); err != nil {
		return // the client has gone
	}
	if err := c.tenant.Follow(c.ctx, run, after, events.page); err != nil {
		return // the same
	}
	events.end(c.recordedOutcome(run.ID))
}
