package httpproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/host/secrets"
)

const (
	maxRenewal     = 256 << 10
	renewalTimeout = 30 * time.Second
)

// A renewal is an OAuth refresh request with the stand-in of a login. Its body is a form or else JSON.
type renewal struct {
	binding int
	form    url.Values
	object  map[string]any
}

// findRenewal returns nil for any other request, whose body is then still to be read.
func (l *link) findRenewal(r *http.Request) *renewal {
	var found *renewal
	for i, binding := range l.proxy.Bindings {
		if binding.Renewal == nil || r.Method != http.MethodPost || r.RequestURI != binding.Renewal.Path {
			continue
		}
		if found == nil {
			found = parseRenewal(peekBody(r), r.Header.Get("Content-Type"))
		}
		if found.field("grant_type") == "refresh_token" && found.field("refresh_token") == binding.StandIn {
			found.binding = i
			return found
		}
	}
	return nil
}

func peekBody(r *http.Request) []byte {
	start, _ := io.ReadAll(io.LimitReader(r.Body, maxRenewal)) // the next reader meets the error too
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return start
}

// parseRenewal leaves out the fields of a malformed body.
func parseRenewal(body []byte, contentType string) *renewal {
	parsed := &renewal{}
	if strings.Contains(strings.ToLower(contentType), "json") {
		_ = json.Unmarshal(body, &parsed.object)
	} else {
		parsed.form, _ = url.ParseQuery(string(body))
	}
	return parsed
}

func (n *renewal) field(name string) string {
	if n.object == nil {
		return n.form.Get(name)
	}
	text, _ := n.object[name].(string)
	return text
}

// fill writes the body anew, so that the server cannot read it in another way than Cordon has.
func (n *renewal) fill(out *http.Request, refresh string) {
	var body []byte
	if n.object == nil {
		n.form.Set("grant_type", "refresh_token")
		n.form.Set("refresh_token", refresh)
		body = []byte(n.form.Encode())
		out.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else {
		n.object["refresh_token"] = refresh
		body, _ = json.Marshal(n.object) // it came from JSON
		out.Header.Set("Content-Type", "application/json")
	}
	out.Body, out.ContentLength, out.Trailer = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	out.Header.Del("Content-Encoding")
	out.Header.Del("Range")
	out.Header.Set("Accept-Encoding", "identity")
}

// renew sends a refresh request with the real token, has the new tokens stored, and answers with their stand-ins.
func (l *link) renew(w http.ResponseWriter, r *http.Request, n *renewal, verdict inspect.Verdict, done func(int)) {
	// It goes on if the client gives up, as the server may have retired the old token by then.
	ctx, cancel := context.WithTimeout(context.Background(), renewalTimeout)
	defer cancel()
	out := l.outgoing(ctx, r, r.RequestURI)
	n.fill(out, verdict.Refresh)
	var body []byte
	var renewed []inspect.Swap
	response, err := l.transport.RoundTrip(out)
	if err == nil {
		defer response.Body.Close()
		body, err = readWhole(response)
	}
	if err == nil && response.StatusCode/100 == 2 {
		body, renewed, err = l.keepTokens(ctx, n.binding, body)
	}
	scrub := newScrubber(append(verdict.Scrub, renewed...), nil)
	if err != nil {
		reason := scrub.text(err.Error())
		l.fail(reason)
		done(http.StatusBadGateway)
		explain(w, http.StatusBadGateway, fmt.Sprintf("Cordon could not renew the login at %s: %s\n", l.to, reason))
		return
	}
	done(response.StatusCode)
	response.Header.Del("Content-Length")
	response.Header.Del("Content-Encoding")
	respond(w, response, func(w io.Writer) error { return scrub.copy(w, bytes.NewReader(body)) }, scrub)
}

func readWhole(response *http.Response) (_ []byte, err error) {
	var body io.Reader = response.Body
	if encoding := contentEncoding(response.Header); !isUnencoded(encoding) {
		body, err = unpack(body, encoding == "deflate")
		if err != nil {
			return nil, err
		}
	}
	return io.ReadAll(io.LimitReader(body, maxRenewal))
}

// keepTokens returns the answer with stand-ins, and the tokens that they stand for.
func (l *link) keepTokens(ctx context.Context, binding int, body []byte) ([]byte, []inspect.Swap, error) {
	var fields map[string]any
	var tokens secrets.Tokens
	_ = json.Unmarshal(body, &tokens) // a field of another type is left out
	if json.Unmarshal(body, &fields) != nil || tokens.Access == "" {
		return nil, nil, errors.New("the answer has no access_token")
	}
	store := inspect.Message{Op: inspect.OpStore, Link: l.id, Binding: binding, Tokens: &tokens}
	stored, err := l.proxy.call(ctx, store)
	if err != nil {
		return nil, nil, err
	}
	known := map[string]string{
		"access_token": stored.Tokens.Access, "refresh_token": stored.Tokens.Refresh, "id_token": stored.Tokens.ID,
	}
	var swaps []inspect.Swap
	for name, field := range fields {
		value, _ := field.(string)
		standIn := known[name]
		if standIn == "" && strings.HasSuffix(name, "_token") {
			standIn = secrets.StandIn(name, value)
		}
		if value != "" && standIn != "" {
			fields[name], swaps = standIn, append(swaps, inspect.Swap{StandIn: standIn, Value: value})
		}
	}
	body, err = json.Marshal(fields)
	return body, swaps, err
}
