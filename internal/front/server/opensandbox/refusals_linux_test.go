package opensandbox_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

const keyHeader, passHeader = "OPEN-SANDBOX-API-KEY", "X-EXECD-ACCESS-TOKEN"

func TestOnlyItsTenantReachesASandbox(t *testing.T) {
	r, ctx := start(t, ""), t.Context()
	b, sibling, stranger := r.create(options{}), r.create(options{}), r.Token("other", tokens.Admin)
	one := "/v1/sandboxes/" + b.ID()
	execd, id := one+"/proxy/44772", b.run(request{Command: "touch f", Background: true}).ID
	b.awaitEnd(id)
	for _, route := range [][3]string{
		{"GET", one}, {"GET", one + "/endpoints/44772"}, {"PATCH", one + "/metadata", "{}"}, {"GET", one + "/proxy/18080/policy"}, {"GET", execd + "/ping"},
		{"POST", execd + "/command", `{"command":"true"}`}, {"GET", execd + "/command/" + id + "/logs"}, {"DELETE", execd + "/command?id=" + id},
		{"GET", execd + "/files/download?path=f"}, {"DELETE", execd + "/files?path=f"}, {"DELETE", one},
	} {
		try := func(want int, header ...string) {
			t.Helper()
			if status, text := r.request(route[0], route[1], route[2], header...); status != want && (want != 200 || status != 204) {
				t.Errorf("%s with %.1q: %d %s", route, header, status, text)
			}
		}
		try(401)
		try(401, keyHeader, "wrong")
		try(401, passHeader, sibling.pass)
		try(404, keyHeader, stranger)
		try(421, keyHeader, r.config.APIKey, "Host", "elsewhere.test")
		if route[0] != "GET" {
			try(403, keyHeader, r.config.APIKey, "Origin", "https://elsewhere.test")
		}
		if strings.Contains(route[1], "/proxy/") {
			try(200, passHeader, b.pass)
		} else {
			try(401, passHeader, b.pass)
			try(200, keyHeader, r.config.APIKey)
		}
	}
	theirs, err := sdk.NewSandboxManager(r.as(stranger).config).ListSandboxInfos(ctx, sdk.ListOptions{})
	r.must(err)
	r.equal(len(theirs.Items), 0)
	r.refused(errOf(r.as("wrong").try(options{})), 401, "API key")

	// The same path is still our own API's.
	_, ours := r.request("GET", "/v1/sandboxes", "", "Authorization", "Bearer "+r.config.APIKey)
	r.contains(ours, `[{"name":"`+sibling.ID())

	token, err := r.Service.Trail.Authenticate(ctx, r.config.APIKey)
	r.must(err)
	r.must(sibling.execd.Ping(ctx))
	r.must(errOf(r.tenant().Trail.RevokeToken(ctx, token.ID, "a test")))
	r.refused(sibling.execd.Ping(ctx), 401, "revoked")
}

func TestWhatIsNotServedIsRefused(t *testing.T) {
	r, ctx := start(t, ""), t.Context()
	r.refused(errOf(r.try(options{Image: "ubuntu"})), 400, `no policy for the image "ubuntu" (the images are base`)
	r.refused(errOf(r.try(options{TimeoutSeconds: new(86401)})), 400, "86400")
	r.refused(errOf(r.try(options{ResourceLimits: sdk.ResourceLimits{"memory": "lots"}})), 400, "not an amount")
	r.refused(errOf(r.try(options{Entrypoint: []string{"\x00"}})), 400, "NUL")
	for field, o := range map[string]options{
		"snapshotId": {SnapshotID: "s"}, "volumes": {Volumes: []sdk.Volume{{Name: "v"}}}, "image.auth": {ImageAuth: &sdk.ImageAuth{Username: "u"}},
		"extensions": {Extensions: map[string]string{"a": "b"}}, "platform": {Platform: &sdk.PlatformSpec{OS: "windows", Arch: "amd64"}},
		"gpu": {ResourceLimits: sdk.ResourceLimits{"gpu": "1"}}, "cpu": {ResourceLimits: sdk.ResourceLimits{"cpu": "500m"}},
		"credentialProxy": {CredentialProxy: &sdk.CredentialProxyConfig{Enabled: true}},
	} {
		r.refused(errOf(r.try(o)), 501, field)
	}
	for body, want := range map[string]string{
		`{"image":{"uri":"base"},"novel":1}`: `the field \"novel\"`, `{}`: "no image", `{"env":1}`: "cannot be this number", `{`: "not the JSON", strings.Repeat(" ", 1<<20+1): "is over",
	} {
		_, text := r.request("POST", "/v1/sandboxes", body, keyHeader, r.config.APIKey)
		r.contains(text, want)
	}
	r.equal(r.left(), 0)

	b := r.create(options{TimeoutSeconds: new(86400), SecureAccess: true, Platform: &sdk.PlatformSpec{OS: "linux", Arch: sdk.PlatformArch(runtime.GOARCH)}})
	for part, err := range map[string]error{
		"/pause": b.Pause(ctx), "/snapshots": errOf(b.CreateSnapshot(ctx, sdk.CreateSnapshotRequest{})), "/session": errOf(b.CreateSession(ctx)),
		"/code/context": errOf(b.CreateContext(ctx, sdk.CreateContextRequest{})), `port "8000"`: errOf(b.GetEndpoint(ctx, 8000)),
		"expires": errOf(b.GetSignedEndpoint(ctx, 44772, 1)), `PATCH "/policy"`: errOf(b.PatchEgressRules(ctx, nil)),
	} {
		r.refused(err, 501, part)
	}
}

type noPeers struct{}

func (noPeers) Ready() error                                        { return nil }
func (noPeers) Serve(string, func([]byte) []byte) (func(), error)   { return func() {}, nil }
func (noPeers) Ask(context.Context, string, []byte) ([]byte, error) { return nil, io.EOF }

func TestAServerWithNoLastingSandboxesSaysSo(t *testing.T) {
	for part, adjust := range map[string]func(*servertest.Settings){
		"in a fleet": func(s *servertest.Settings) { s.Service.Peers = noPeers{} },
		"backend": func(s *servertest.Settings) {
			s.Service.Backend = func(state, _ string) (cordon.Backend, error) { return struct{ cordon.Backend }{local.New(state)}, nil }
		},
	} {
		r := start(t, "", adjust)
		r.refused(errOf(r.try(options{})), 501, part)
	}
}

func TestTheTenantsLimits(t *testing.T) {
	r, ctx := start(t, "", func(s *servertest.Settings) {
		s.Service.Limits.Sandboxes, s.Service.Limits.Runs, s.Service.Limits.Queue = 1, 1, 0
	}), t.Context()
	b := r.create(options{})
	r.refused(errOf(r.try(options{})), 429, "1 sandboxes")
	r.equal(r.left(), 2)
	id := b.run(request{Command: "sleep 600", Background: true}).ID
	r.refused(errOf(b.RunCommand(ctx, "true", nil)), 429, "the most")
	r.refused(b.put("f", ""), 429, "the most")
	r.must(b.execd.InterruptCommand(ctx, id))
	b.sh("true")
}

func TestARequestCanOnlyLowerLimits(t *testing.T) {
	r := start(t, "[limits]\nmemory = '1GiB'\ntimeout = '10m'\n")
	for asked, want := range map[string]int64{"64Mi": 64 << 20, "2Gi": 1 << 30} {
		b := r.create(options{ResourceLimits: sdk.ResourceLimits{"memory": asked}})
		record, err := r.tenant().Recorded(t.Context(), b.run(request{Command: "true", Timeout: 1 << 62}).ID)
		r.must(err)
		r.equal([]any{record.Policy.Limits.Memory, record.Policy.Limits.Timeout.String()}, []any{want, "10m0s"})
	}
	info, err := r.create(options{}).GetInfo(t.Context())
	r.must(err)
	r.equal(info.Status.Message == "the cpu limit is not enforced", runtime.NumCPU() > 1)
}

func TestARequestCanOnlyNarrowTheNetwork(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer site.Close()
	port := fixture.Port(site.Listener)
	r := start(t, fmt.Sprintf("[network]\nhosts = ['a.test:%s', 'b.test', '*.c.test']\nresolve = ['a.test=127.0.0.1', 'b.test=127.0.0.1']\n", port))
	asking := func(usual string, rules ...sdk.NetworkRule) options {
		return options{NetworkPolicy: &sdk.NetworkPolicy{DefaultAction: usual, Egress: rules}}
	}
	allow := func(target string, ports ...int) sdk.NetworkRule {
		return sdk.NetworkRule{Action: "allow", Target: target, Ports: ports}
	}
	both := "for host in a b; do curl -sf http://$host.test:" + port + " || printf no; done"
	r.equal(r.create(options{}).sh(both), "hellohello")
	r.equal(r.create(asking("deny")).sh(both), "nono")

	b := r.create(asking("deny", allow("a.test"), sdk.NetworkRule{Action: "deny", Target: "b.test"}))
	done := b.run(request{Command: both})
	r.equal(done.Text(), "hellono")
	r.contains(stderrOf(done), "denied: connect b.test:"+port)
	status, err := b.GetEgressPolicy(t.Context())
	r.must(err)
	r.equal(fixture.JSON(status.Policy), `{"defaultAction":"deny","egress":[{"action":"allow","target":"a.test","ports":[`+port+`]}]}`)

	r.refused(errOf(r.try(asking("deny", allow("d.test")))), 403, "d.test")
	r.refused(errOf(r.try(asking("deny", allow("*.test")))), 403, "*.test")
	r.refused(errOf(r.try(asking("deny", allow("a.test", 1)))), 403, "a.test:1")
	r.refused(errOf(r.try(asking("deny", allow("")))), 400, "not a name")
	r.refused(errOf(r.try(asking("allow"))), 501, "defaultAction")
	r.refused(errOf(r.try(asking("deny", sdk.NetworkRule{Action: "deny", Target: "x.c.test"}, allow("*.c.test")))), 501, "x.c.test")
}
