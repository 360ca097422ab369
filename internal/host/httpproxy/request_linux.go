package httpproxy

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// lastWord is how long a request goes on unanswered once its client has stopped sending, as one may send and exit.
const lastWord = time.Second

// ServeHTTP has a request judged, and passes it on if it may.
func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	dropEmptyBody(r)
	l.serving.RLock()
	defer l.serving.RUnlock()
	ctx, cancel := context.WithCancel(l.alive)
	defer cancel()
	answered := make(chan struct{})
	defer context.AfterFunc(r.Context(), func() {
		select {
		case <-answered:
		case <-ctx.Done():
		case <-time.After(lastWord):
		}
		cancel()
	})()

	question := l.describe(r)
	renewal := l.findRenewal(r)
	if renewal != nil {
		question.Renews = &renewal.binding
	}
	judged, err := l.proxy.call(ctx, inspect.Message{Op: inspect.OpJudge, Link: l.id, Question: &question})
	var once sync.Once
	done := func(status int) {
		once.Do(func() {
			l.proxy.send(inspect.Message{Op: inspect.OpDone, Link: l.id, Call: judged.Call, Status: status})
			close(answered)
		})
	}
	defer done(0)
	if err != nil || judged.Verdict == nil {
		panic(http.ErrAbortHandler)
	}
	if verdict := judged.Verdict; verdict.Status != 0 {
		if question.Fault != "" {
			w.Header().Set("Connection", "close")
		}
		explain(w, verdict.Status, verdict.Text)
		return
	}
	if judged.Verdict.Refresh != "" {
		l.renew(w, r, renewal, *judged.Verdict, done)
		return
	}
	l.forward(ctx, w, r, question.Path, *judged.Verdict, done)
}

// explain gives Cordon's own answer.
func explain(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text) // the client may have gone
}

// describe returns what there is to judge. The path in it is the very one that would be sent.
func (l *link) describe(r *http.Request) inspect.Question {
	path, _, _ := strings.Cut(r.RequestURI, "?")
	q := inspect.Question{Method: methodOf(r), Path: hosts.EscapePath(path), Fault: l.fault(r), Override: override(r)}
	if !strings.HasPrefix(path, "/") {
		q.Path, q.Fault = "/", "names no path of its host"
	}
	for i, binding := range l.proxy.Bindings {
		if inHeaders(r.Header, binding.StandIn) || binding.Query && inQuery(r.URL.RawQuery, binding.StandIn) {
			q.StandIns = append(q.StandIns, i)
			q.Authority, q.Service = l.authority(), r.URL.Query().Get("service")
		}
	}
	return q
}

// authority returns the host's name as its certificate was checked for, and the port unless that is HTTPS's own.
func (l *link) authority() string {
	return strings.TrimSuffix(net.JoinHostPort(l.name, strconv.Itoa(int(l.to.Port))), ":443")
}

// methodOf returns the method that a rule must name.
func methodOf(r *http.Request) string {
	switch {
	case opensWebSocket(r):
		return hosts.WebSocket
	case onlyReads(r.Method) && r.ContentLength != 0:
		return r.Method + hosts.WithBody
	}
	return r.Method
}

func onlyReads(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// opensWebSocket is false for any other request with that header, which is passed on without it.
func opensWebSocket(r *http.Request) bool {
	return r.Method == http.MethodGet && r.ContentLength == 0 && isWebSocket(r.Header)
}

// dropEmptyBody is for clients that end each request, also a GET, with an empty chunk or frame.
func dropEmptyBody(r *http.Request) {
	if !onlyReads(r.Method) || r.ContentLength >= 0 {
		return
	}
	body := bufio.NewReader(r.Body)
	if _, err := body.Peek(1); errors.Is(err, io.EOF) {
		r.ContentLength, r.Trailer = 0, nil
		return
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{body, r.Body}
}

// fault says what is ambiguous about a request, apart from its method and its path.
func (l *link) fault(r *http.Request) string {
	if l.framing != nil {
		if fault := l.framing.nextFault(); fault != "" {
			return fault
		}
	}
	second := r.Header.Get("Host")
	switch {
	case l.otherName:
		return "names another host in TLS than the one that was connected to"
	case !l.to.Is(r.Host) || second != "" && second != r.Host:
		return "names another host than the one that was connected to"
	case strings.Contains(r.RequestURI, "#"):
		return "has a # in its URL"
	}
	return ""
}

// override returns the header or parameter, if there is one, with which frameworks let a request pose as another.
func override(r *http.Request) string {
	for name := range r.Header {
		switch foldName(name) {
		case "x-http-method-override", "x-http-method", "x-method-override", "x-original-method", "x-forwarded-method",
			"x-original-url", "x-original-uri", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-host":
			return name
		}
	}
	// Not with url.ParseQuery, which skips a parameter that it finds malformed and a server may not.
	for _, parameter := range strings.FieldsFunc(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, _, _ := strings.Cut(parameter, "=")
		name, _ = url.QueryUnescape(name)
		name, _, _ = strings.Cut(strings.TrimSpace(name), "[")
		switch foldName(name) {
		case "-method", "--method", "-httpmethod", "$httpmethod", "x-http-method-override":
			return name
		}
	}
	return ""
}

// foldName makes those names equal that CGI and PHP read as one.
func foldName(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "_", "-"), ".", "-")
}

// login returns the USER:PASSWORD of a header's value, if that is a Basic login.
func login(value string) (string, bool) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(encoded), "="))
	return string(decoded), err == nil
}

// mayCarrySecret is false for the headers that are no login, and that hosts log, store, quote or send on to others.
func mayCarrySecret(name string) bool {
	name = foldName(name)
	switch name {
	case "user-agent", "referer", "origin", "from", "via", "forwarded", "range", "cache-control", "pragma", "link",
		"x-request-id", "x-correlation-id", "traceparent", "tracestate", "baggage":
		return false
	}
	families := []string{
		"accept", "content-", "if-", "access-control-", "x-forwarded-", "x-amz-meta-", "x-goog-meta-", "x-ms-meta-",
	}
	return !slices.ContainsFunc(families, func(start string) bool { return strings.HasPrefix(name, start) })
}

func inHeaders(header http.Header, standIn string) bool {
	for name, values := range header {
		if !mayCarrySecret(name) {
			continue
		}
		for _, value := range values {
			decoded, _ := login(value)
			if strings.Contains(value, standIn) || strings.Contains(decoded, standIn) {
				return true
			}
		}
	}
	return false
}

func inQuery(query, standIn string) bool {
	return strings.Contains(query, standIn) || strings.Contains(query, url.QueryEscape(standIn))
}

// putInHeaders also returns each Basic login that it has changed, as a server may echo that as it is.
func putInHeaders(header http.Header, swaps []inspect.Swap) (logins []inspect.Swap) {
	var pairs []string
	for _, swap := range swaps {
		pairs = append(pairs, swap.StandIn, swap.Value)
	}
	put := strings.NewReplacer(pairs...).Replace
	for name, values := range header {
		if !mayCarrySecret(name) {
			continue
		}
		for i, value := range values {
			values[i] = put(value)
			if decoded, isLogin := login(value); isLogin && put(decoded) != decoded {
				encoded := base64.StdEncoding.EncodeToString([]byte(put(decoded)))
				values[i] = "Basic " + encoded
				logins = append(logins, inspect.Swap{StandIn: value[len("Basic "):], Value: encoded})
			}
		}
	}
	return logins
}

func putInQuery(query string, swaps []inspect.Swap) string {
	var pairs []string
	for _, swap := range swaps {
		if escaped := url.QueryEscape(swap.Value); swap.Query {
			pairs = append(pairs, swap.StandIn, escaped, url.QueryEscape(swap.StandIn), escaped)
		}
	}
	return strings.NewReplacer(pairs...).Replace(query)
}

// dropHopHeaders removes those that are about one connection.
func dropHopHeaders(header http.Header) {
	for name := range strings.SplitSeq(strings.Join(header.Values("Connection"), ","), ",") {
		header.Del(strings.TrimSpace(name))
	}
	for _, name := range []string{"Connection", "Proxy-Connection", "Keep-Alive", "Transfer-Encoding", "Upgrade", "Te"} {
		header.Del(name)
	}
}

func mentions(header http.Header, name, word string) bool {
	return strings.Contains(strings.ToLower(strings.Join(header.Values(name), ",")), word)
}

// isWebSocket is the only upgrade that is passed on. Another, such as h2c, would carry requests past the rules.
func isWebSocket(header http.Header) bool {
	return strings.EqualFold(header.Get("Upgrade"), "websocket")
}

// outgoing returns the request for the host, which has no secret yet.
func (l *link) outgoing(ctx context.Context, r *http.Request, path string) *http.Request {
	decoded, _ := url.PathUnescape(path) // it has been judged
	target := &url.URL{Scheme: "http", Host: l.to.String(), Path: decoded, RawPath: path}
	target.RawQuery, target.ForceQuery = r.URL.RawQuery, r.URL.ForceQuery
	if l.tls {
		target.Scheme = "https"
	}
	out := &http.Request{Method: r.Method, URL: target, Host: r.Host, Header: r.Header.Clone(), Trailer: r.Trailer}
	if r.ContentLength != 0 {
		out.Body, out.ContentLength = &upload{body: r.Body}, r.ContentLength
	}
	dropHopHeaders(out.Header)
	if mentions(r.Header, "Te", "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if opensWebSocket(r) {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", "websocket")
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or net/http adds its own
	}
	return out.WithContext(ctx)
}

// An upload is a request's body, which tells whether it has been read to its end.
type upload struct {
	body  io.Reader
	ended atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	u.ended.Store(err == io.EOF)
	return n, err
}

// Close leaves the body to the server.
func (*upload) Close() error { return nil }
