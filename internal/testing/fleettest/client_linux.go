package fleettest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// The time-out only ends a test that hangs.
var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}, Timeout: 2 * time.Minute}

// HangUp closes the connections that clients keep between requests.
func HangUp() { web.CloseIdleConnections() }

// A Client calls one server with one token.
type Client struct {
	Server *Process
	Token  string
	// Key is the Idempotency-Key, if any.
	Key string
}

// Keyed returns the client with a key.
func (c Client) Keyed(key string) Client {
	c.Key = key
	return c
}

// Body is a JSON object.
type Body = map[string]any

// Open sends a request such as "GET /v1/runs". A body that is not a string goes as JSON.
func (c Client) Open(ctx context.Context, route string, body any) (*http.Response, error) {
	text, plain := body.(string)
	if !plain && body != nil {
		text = fixture.JSON(body)
	}
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, c.Server.URL()+path, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	if c.Key != "" {
		request.Header.Set("Idempotency-Key", c.Key)
	}
	return web.Do(request)
}

// An Answer has the status 0, and the error for a body, if none came.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

func (a Answer) String() string { return fmt.Sprintf("%d %.1000s", a.Status, bytes.TrimSpace(a.Body)) }

// Send is Open that reads the whole answer.
func (c Client) Send(ctx context.Context, route string, body any) Answer {
	response, err := c.Open(ctx, route, body)
	if err != nil {
		return Answer{Body: []byte(err.Error())}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return Answer{Body: []byte(err.Error())}
	}
	return Answer{response.StatusCode, response.Header, data}
}

// Call ends the test unless the request succeeds.
func Call[T any](tb testing.TB, c Client, route string, body any) (out T) {
	tb.Helper()
	answer := c.Send(tb.Context(), route, body)
	if answer.Status/100 != 2 {
		tb.Fatalf("%s: %v", route, answer)
	}
	if text, plain := any(&out).(*string); plain {
		*text = string(answer.Body)
	} else {
		fixture.Must(tb, json.Unmarshal(answer.Body, &out))
	}
	return out
}

// An Event is a link of the audit chain.
type Event struct {
	Kind, Run string
	Time      time.Time
	Body      struct{ Args []string }
}

// Audit returns the tenant's chain, and fails the test unless that verifies.
func (c Client) Audit(tb testing.TB) (events []Event) {
	tb.Helper()
	if verdict := Call[Body](tb, c, "GET /v1/audit/verify", nil); verdict["ok"] != true {
		tb.Errorf("the chain does not verify: %v", verdict)
	}
	for line := range strings.Lines(Call[string](tb, c, "GET /v1/audit", nil)) {
		var e Event
		fixture.Must(tb, json.Unmarshal([]byte(line), &e))
		events = append(events, e)
	}
	return events
}
