package opensandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/opensandboxtest"
)

type rig struct {
	*testing.T
	*fixture.Home
	*opensandboxtest.Server
	backend *Backend
	policy  cordon.Policy
}

// newRig also holds every test to leaving no sandbox behind.
func newRig(t *testing.T, o Options) *rig {
	t.Helper()
	r := &rig{T: t, Home: fixture.New(t), Server: opensandboxtest.New(t)}
	if o.URL = r.URL; o.APIKey == "" {
		o.APIKey = r.APIKey
	}
	r.backend, r.policy = New(o), r.Policy()
	t.Cleanup(func() {
		if err := r.backend.Close(); err != nil || r.Alive() != 0 {
			t.Errorf("%d sandboxes are left: %v", r.Alive(), err)
		}
	})
	return r
}

func shell(script string, args ...string) cordon.Command {
	return cordon.Command{Args: append([]string{"bash", "-ec", script}, args...)}
}

func (r *rig) try(ctx context.Context, cmd cordon.Command) (*cordon.Result, error) {
	return fixture.Try(ctx, r.backend, cmd, r.policy)
}

func (r *rig) run(cmd cordon.Command) *cordon.Result {
	r.Helper()
	result, err := r.try(r.Context(), cmd)
	fixture.Must(r, err)
	return result
}

func (r *rig) works(script string, args ...string) *cordon.Result {
	r.Helper()
	result := r.run(shell(script, args...))
	if result.Status != cordon.StatusExited || result.ExitCode != 0 {
		r.Fatalf("%s: %s", script, fixture.JSON(result))
	}
	return result
}

func (r *rig) refused(cmd cordon.Command, words string) {
	r.Helper()
	_, err := r.try(r.Context(), cmd)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(refusal.Message, words) || refusal.Hint == "" || strings.Contains(err.Error(), r.APIKey) {
		r.Errorf("want a refusal about %s, got %v", words, err)
	}
}

func (r *rig) fails(cmd cordon.Command, kind cordon.FailureKind, mayHaveRun bool) error {
	r.Helper()
	result, err := r.try(r.Context(), cmd)
	if failure, ok := errors.AsType[*cordon.Failure](err); !ok || result != nil || failure.Kind != kind || failure.MayHaveRun != mayHaveRun {
		r.Fatalf("want a failure of kind %s, got %s: %s", kind, fixture.JSON(err), fixture.JSON(result))
	}
	return err
}

func (r *rig) sandboxes(created, alive int) {
	r.Helper()
	if len(r.Created()) != created || r.Alive() != alive {
		r.Fatalf("want %d sandboxes made and %d alive, got %d and %d", created, alive, len(r.Created()), r.Alive())
	}
}

func (r *rig) count(suffix string) (n int) {
	for _, request := range r.Requests() {
		if strings.HasSuffix(request, suffix) {
			n++
		}
	}
	return n
}

// on intercepts the requests whose path ends so.
func (r *rig) on(suffix string, intercept opensandboxtest.Interceptor) {
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if strings.HasSuffix(request.URL.Path, suffix) {
			intercept(w, request, server)
		} else {
			server.ServeHTTP(w, request)
		}
	})
}

// onCommand answers in the daemon's place for the caller's command, and not for Cordon's own scripts.
func (r *rig) onCommand(answer http.HandlerFunc) {
	r.on("/command", func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		var sent sdk.RunCommandRequest
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if json.Unmarshal(body, &sent) == nil && strings.HasPrefix(sent.Command, "exec sh ") {
			server = answer
		}
		server.ServeHTTP(w, request)
	})
}

// onOutput acts when the command prints.
type onOutput func() error

func (act onOutput) Write(data []byte) (int, error) { return len(data), act() }
