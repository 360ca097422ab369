package opensandbox_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

// A rig is a real server, and the tenant acme's client of it.
type rig struct {
	*testing.T
	*servertest.Server
	config sdk.ConnectionConfig
}

// start serves the image "base" with this policy file.
func start(t *testing.T, policy string, adjust ...func(*servertest.Settings)) *rig {
	t.Helper()
	server := servertest.Start(t, append(adjust, func(s *servertest.Settings) {
		s.Service.Images = map[string]*config.Config{"base": servertest.Config(t, s.Home, policy)}
	})...)
	return (&rig{T: t, Server: server}).as(server.Token("acme", tokens.Agent))
}

func (r *rig) as(key string) *rig {
	return &rig{r.T, r.Server, sdk.ConnectionConfig{Domain: r.URL, APIKey: key}}
}

func (r *rig) must(err error) {
	r.Helper()
	fixture.Must(r.T, err)
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if fixture.JSON(got) != fixture.JSON(want) {
		r.Errorf("got %.2000s, want %.2000s", fixture.JSON(got), fixture.JSON(want))
	}
}

func (r *rig) contains(text, part string) {
	r.Helper()
	if !strings.Contains(text, part) {
		r.Errorf("%q lacks %q", text, part)
	}
}

// refused checks an error as the SDK surfaces it.
func (r *rig) refused(err error, status int, part string) {
	r.Helper()
	if e, ok := errors.AsType[*sdk.APIError](err); !ok || e.StatusCode != status || !strings.Contains(e.Response.Message, part) || e.Response.Code == http.StatusText(status) {
		r.Errorf("got %#v, want status %d, a code and %q", e, status, part)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (r *rig) tenant() *service.Tenant {
	tenant, err := r.Service.Tenant("acme")
	r.must(err)
	return tenant
}

// left counts the tenant's workspaces and sandboxes.
func (r *rig) left() int {
	workspaces, err := r.tenant().Workspaces()
	r.must(err)
	sandboxes, err := r.tenant().Runner().Sandboxes(r.Context())
	r.must(err)
	return len(workspaces) + len(sandboxes)
}

// request is for what an SDK would not send.
func (r *rig) request(method, path, body string, header ...string) (status int, text string) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), method, r.URL+path, strings.NewReader(body))
	r.must(err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := http.DefaultClient.Do(request)
	r.must(err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	r.must(err)
	return reply.StatusCode, string(data)
}

type options = sdk.SandboxCreateOptions

func (r *rig) try(o options) (*sdk.Sandbox, error) {
	if o.Image == "" && o.SnapshotID == "" {
		o.Image = "base"
	}
	return sdk.CreateSandbox(r.Context(), r.config, o)
}

type box struct {
	*sdk.Sandbox
	rig *rig
	// execd has the routes that Sandbox lacks. It holds only the endpoint's token, pass.
	execd *sdk.ExecdClient
	pass  string
}

func (r *rig) create(o options) box {
	r.Helper()
	sandbox, err := r.try(o)
	r.must(err)
	endpoint, err := sandbox.GetEndpoint(r.Context(), sdk.DefaultExecdPort)
	r.must(err)
	return box{sandbox, r, sdk.NewExecdClient("http://"+endpoint.Endpoint, "", sdk.WithHeaders(endpoint.Headers)), endpoint.Headers["X-EXECD-ACCESS-TOKEN"]}
}

type request = sdk.RunCommandRequest

func (b box) run(in request) *sdk.Execution {
	b.rig.Helper()
	done, err := b.RunCommandWithOpts(b.rig.Context(), in, nil)
	b.rig.must(err)
	return done
}

// sh returns the output of a command that must succeed.
func (b box) sh(text string) string {
	b.rig.Helper()
	done := b.run(request{Command: text})
	if done.Complete == nil {
		b.rig.Fatalf("%s: %s", text, fixture.JSON(done))
	}
	return done.Text()
}

func stderrOf(done *sdk.Execution) (text string) {
	for _, message := range done.Stderr {
		text += message.Text
	}
	return text
}

func (b box) put(path, content string) error {
	return b.UploadFile(b.rig.Context(), strings.NewReader(content), sdk.UploadFileOptions{Metadata: sdk.FileMetadata{Path: path}})
}

func (b box) fetch(path, byteRange string, lines ...sdk.DownloadFileOptions) (string, error) {
	body, err := b.DownloadFile(b.rig.Context(), path, byteRange, lines...)
	if err != nil {
		return "", err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	return string(data), err
}

func (b box) get(path, byteRange string, lines ...sdk.DownloadFileOptions) string {
	b.rig.Helper()
	text, err := b.fetch(path, byteRange, lines...)
	b.rig.must(err)
	return text
}

func (b box) status(id string) *sdk.CommandStatusResponse {
	b.rig.Helper()
	status, err := b.execd.GetCommandStatus(b.rig.Context(), id)
	b.rig.must(err)
	return status
}

func (b box) logs(id string, cursor int64) *sdk.CommandLogsResponse {
	b.rig.Helper()
	logs, err := b.execd.GetCommandLogs(b.rig.Context(), id, &cursor)
	b.rig.must(err)
	return logs
}

func (b box) awaitEnd(id string) *sdk.CommandStatusResponse {
	b.rig.Helper()
	fixture.Await(b.rig.T, "the command's end", func() bool { return !b.status(id).Running })
	return b.status(id)
}
