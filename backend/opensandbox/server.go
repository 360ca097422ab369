package opensandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// How long the server has for a step. A start may pull an image, and a transfer may be of 1 GiB.
const (
	briefWait = 15 * time.Second
	longWait  = 5 * time.Minute
)

// maxReply bounds a reply that is not a file, and each event of a stream.
const maxReply = 1 << 20

// A server is reached through the SDK's plain clients. Unlike its Sandbox type
// they report no metrics and take nothing from the environment, and as they are
// given no retry policy they never send a command twice.
type server struct {
	url, key  string
	http      sdk.Option
	lifecycle *sdk.LifecycleClient
}

func newServer(o Options) *server {
	transport := sdk.DefaultTransport()
	transport.DisableKeepAlives = true // a command sent on a stale connection would be lost
	s := &server{url: o.URL + "/" + sdk.APIVersion, key: o.APIKey, http: sdk.WithHTTPClient(&http.Client{
		Transport:     bounded{transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return garbled("it answered with a redirect") },
	})}
	s.lifecycle = sdk.NewLifecycleClientWithCache(s.url, s.key, nil, s.http)
	return s
}

// bounded ends a reply that outgrows its allowance, as the SDK would read any amount.
type bounded struct{ next http.RoundTripper }

type allowanceKey struct{}

// allowing lets a reply have as many bytes as left says. Its reader may top that up.
func allowing(ctx context.Context, left *int64) context.Context {
	return context.WithValue(ctx, allowanceKey{}, left)
}

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Open-Sandbox-Client-Ip") // the SDK would tell each container this host's address
	reply, err := b.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	left, given := request.Context().Value(allowanceKey{}).(*int64)
	if !given || reply.StatusCode != http.StatusOK {
		left = new(int64(maxReply))
	}
	reply.Body = boundedBody{reply.Body, left}
	return reply, nil
}

type boundedBody struct {
	io.ReadCloser
	left *int64
}

func (b boundedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	*b.left -= int64(n)
	if *b.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}

// A fault is what went wrong, before it is known in which step.
type fault struct {
	kind cordon.FailureKind
	text string
}

func (f fault) Error() string { return f.text }

var errTooLarge = fault{cordon.FailureOverLimit, "its answer is too large"}

func garbled(format string, args ...any) error {
	return fault{cordon.FailureGarbled, fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*sdk.APIError](err); ok {
		return reply.StatusCode
	}
	return 0
}

// explain turns the error of a step into what a caller gets: the context's, a refusal or a failure.
func (s *server) explain(ctx context.Context, step string, err error, mayHaveRun bool) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return refusal
	}
	return &cordon.Failure{
		Kind:       failureKind(err),
		Message:    "OpenSandbox could not " + step + ": " + s.words(err),
		MayHaveRun: mayHaveRun,
	}
}

func failureKind(err error) cordon.FailureKind {
	if known, ok := errors.AsType[fault](err); ok {
		return known.kind
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return cordon.FailureLate
	}
	status := statusOf(err)
	if undelivered(err) || status == http.StatusUnauthorized || status == http.StatusForbidden {
		return cordon.FailureUnreachable
	}
	return cordon.FailureLost
}

func undelivered(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// words makes text from the other side fit to show. A server may repeat the key that it was sent.
func (s *server) words(err error) string {
	text := strings.ReplaceAll(err.Error(), backendName+": ", "")
	if s.key != "" {
		text = strings.ReplaceAll(text, s.key, "[the API key]")
	}
	return textfmt.Line(fmt.Sprintf("%.500s", text))
}
