package opensandbox_test

import (
	"os"
	"strings"
	"testing"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestASandboxIsFreshAndLeavesNothing(t *testing.T) {
	r, ctx := start(t, ""), t.Context()
	first, second := r.create(options{}), r.create(options{ManualCleanup: true})
	first.sh("touch /workspace/a /tmp/a; mkdir -m 0 closed")
	r.equal(second.sh("ls -A /workspace/; test ! -e /tmp/a"), "")
	running := first.run(request{Command: "sleep 600", Background: true})

	info, err := first.GetInfo(ctx)
	r.must(err)
	r.equal([]any{info.Status.State, info.Image.URI, info.ExpiresAt.Sub(info.CreatedAt)}, []any{"Running", "base", 10 * time.Minute})
	info, err = second.GetInfo(ctx)
	r.must(err)
	r.equal(info.ExpiresAt.Sub(info.CreatedAt), 24*time.Hour)

	r.equal(r.left(), 4)
	r.must(first.Kill(ctx))
	r.equal(r.left(), 2)
	record, err := r.tenant().Recorded(ctx, running.ID)
	r.must(err)
	r.equal(record.Status, "canceled")
	r.refused(first.Kill(ctx), 404, "no sandbox")
	r.refused(first.put("a", ""), 404, "no sandbox")

	// As our own API can stop it.
	r.must(r.tenant().Runner().StopSandbox(ctx, second.ID()))
	r.refused(second.Ping(ctx), 409, "was stopped")
	info, err = second.GetInfo(ctx)
	r.must(err)
	r.equal(info.Status.State, "Terminated")
	r.must(second.Kill(ctx))
	r.equal(r.left(), 0)
}

func TestListing(t *testing.T) {
	r, ctx := start(t, ""), t.Context()
	a, b := r.create(options{Metadata: map[string]string{"team": "x&y", "n": "1"}}), r.create(options{Metadata: map[string]string{"team": "x&y"}})
	c := r.create(options{})
	check := func(o sdk.ListOptions, more bool, want ...string) {
		t.Helper()
		page, err := sdk.NewSandboxManager(r.config).ListSandboxInfos(ctx, o)
		r.must(err)
		var ids []string
		for _, item := range page.Items {
			ids = append(ids, item.ID)
		}
		r.equal([]any{ids, page.Pagination.HasNextPage}, []any{want, more})
	}
	check(sdk.ListOptions{PageSize: 2}, true, c.ID(), b.ID())
	check(sdk.ListOptions{PageSize: 2, Page: 2}, false, a.ID())
	check(sdk.ListOptions{PageSize: 1 << 62, Page: 1 << 62}, false)
	check(sdk.ListOptions{States: []sdk.SandboxState{"Paused"}}, false)
	check(sdk.ListOptions{States: []sdk.SandboxState{"Paused", "Running"}, Metadata: map[string]string{"team": "x&y"}}, false, b.ID(), a.ID())
	r.must(errOf(a.PatchMetadata(ctx, sdk.MetadataPatch{"n": nil})))
	r.must(errOf(c.PatchMetadata(ctx, sdk.MetadataPatch{"n": new("1")})))
	check(sdk.ListOptions{Metadata: map[string]string{"n": "1"}}, false, c.ID())
}

func TestExpiryAndRenewal(t *testing.T) {
	r, ctx := start(t, ""), t.Context()
	kept := r.create(options{})
	r.refused(errOf(kept.Renew(ctx, 25*time.Hour)), 400, "no later than")
	r.refused(errOf(kept.Renew(ctx, -time.Hour)), 400, "in the future")
	renewed, err := kept.Renew(ctx, 23*time.Hour)
	r.must(err)
	info, err := kept.GetInfo(ctx)
	r.must(err)
	r.equal(info.ExpiresAt, renewed.ExpiresAt)

	lifecycle := sdk.NewLifecycleClient(r.URL+"/v1", r.config.APIKey)
	r.must(errOf(lifecycle.CreateSandbox(ctx, sdk.CreateSandboxRequest{Image: &sdk.ImageSpec{URI: "base"}, Timeout: new(1)})))
	fixture.Await(t, "the expiry", func() bool { return r.left() == 2 })
	kept.run(request{Command: "sleep 600", Background: true})

	// A renewal sets the clock, whichever way.
	fixture.Await(t, "the renewed expiry", func() bool {
		if info, err := kept.GetInfo(ctx); err == nil && time.Until(*info.ExpiresAt) > time.Hour {
			_, _ = kept.Renew(ctx, time.Second/2) // it is tried again if it came too late
		}
		return r.left() == 0
	})
}

func TestADrainLeavesNothing(t *testing.T) {
	r := start(t, "")
	b := r.create(options{})
	b.sh("touch a; sleep 600 &")
	b.run(request{Command: "sleep 600", Background: true})
	r.equal(r.left(), 2)
	r.Stop()
	r.equal(r.left(), 0)
}

func TestWhatAKilledServerLeftIsRemoved(t *testing.T) {
	r := start(t, "")
	for _, name := range []string{"osb-aaaaaaaaaaaaaaaaaaaaaaaaaa", "osb-mine"} {
		dir, err := r.tenant().WorkspaceDir(name)
		r.must(err)
		r.must(os.Mkdir(dir, 0o700))
	}
	r.must(r.create(options{}).Kill(t.Context()))
	names, err := r.tenant().Workspaces()
	r.must(err)
	r.equal(names, []string{"osb-mine"})
}

func TestAnEntrypointRuns(t *testing.T) {
	r := start(t, "")
	b := r.create(options{Entrypoint: []string{"sh", "-c", "echo $A >/tmp/began; exit 4"}, Env: map[string]string{"A": "a"}})
	message := func() string {
		info, err := b.GetInfo(t.Context())
		r.must(err)
		return info.Status.Message
	}
	fixture.Await(t, "its end", func() bool { return strings.Contains(message(), "entrypoint") })
	r.contains(message(), "has ended: exit status 4")
	r.equal(b.get("/tmp/began", ""), "a\n")
}
