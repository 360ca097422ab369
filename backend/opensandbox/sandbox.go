package opensandbox

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A sandbox is one container. It is in one run's hands at a time.
type sandbox struct {
	server  *server
	daemon  *sdk.ExecdClient
	id      string
	workDir string
	spec    spec
	expires time.Time
	// keyed says that the proxy wants the API key.
	keyed bool

	// owner says whose commands it may run. It is empty until the first.
	owner string
	// natives names the processes that were there before any command, once it is set up.
	natives []string
	// staged is what the work folder holds.
	staged []filetree.Entry
}

// start returns a sandbox that is ready and has the network policy, or leaves none.
func (b *Backend) start(ctx context.Context, s spec) (*sandbox, error) {
	ctx, cancel := context.WithTimeout(ctx, longWait)
	defer cancel()
	// A cancelled request would leave a sandbox whose name nobody knows.
	creating, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(briefWait, stop) })()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	asked, life := b.now(), b.options.Lifetime
	info, err := b.server.lifecycle.CreateSandbox(creating, sdk.CreateSandboxRequest{
		Image:      &sdk.ImageSpec{URI: b.options.Image},
		Entrypoint: sdk.DefaultEntrypoint,
		Timeout:    new(max(int((life+time.Second-1)/time.Second), 60)), // the server takes no less
		ResourceLimits: sdk.ResourceLimits{
			"cpu":    sdk.DefaultResourceLimits["cpu"],
			"memory": strconv.FormatInt(s.memory, 10),
		},
		NetworkPolicy: &sdk.NetworkPolicy{DefaultAction: "deny", Egress: s.allow},
		Metadata:      map[string]string{"created-by": "cordon"},
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case info.ID == "":
		return nil, garbled("it named no sandbox")
	case info.ExpiresAt != nil && !info.CreatedAt.IsZero():
		life = min(life, info.ExpiresAt.Sub(info.CreatedAt))
	}
	box := &sandbox{server: b.server, id: info.ID, workDir: b.options.WorkDir, spec: s, expires: asked.Add(life)}
	err = box.awaitReady(ctx)
	if err == nil {
		err = box.checkNetwork(ctx)
	}
	if err != nil {
		_ = box.kill() // its lifetime ends it otherwise
		return nil, err
	}
	return box, nil
}

func (box *sandbox) awaitReady(ctx context.Context) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		info, err := box.server.lifecycle.GetSandbox(ctx, box.id)
		if err != nil {
			return err
		}
		switch info.Status.State {
		case sdk.StateFailed, sdk.StateStopping, sdk.StateTerminated:
			status := info.Status
			return fault{cordon.FailureLost, fmt.Sprintf("it is %s: %s %s", status.State, status.Reason, status.Message)}
		case sdk.StateRunning:
			err = box.reach(ctx, sdk.DefaultExecdPort, func(url string, options ...sdk.Option) error {
				box.daemon = sdk.NewExecdClient(url, "", options...)
				return box.daemon.Ping(ctx)
			})
			if status := statusOf(err); status != http.StatusNotFound && status < http.StatusInternalServerError {
				return err
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// reach calls a port of the sandbox through the server, so that no answer can send
// Cordon to another address. A proxy may pass headers on, so it gets the key only if it asks.
func (box *sandbox) reach(ctx context.Context, port int, call func(url string, options ...sdk.Option) error) error {
	s := box.server
	endpoint, err := s.lifecycle.GetEndpoint(ctx, box.id, port, new(true))
	if err != nil {
		return err
	}
	proxy := fmt.Sprintf("%s/sandboxes/%s/proxy/%d", s.url, url.PathEscape(box.id), port)
	err = call(proxy, s.http, sdk.WithHeaders(endpoint.Headers))
	// Once a command has run there, it could be the one that asks.
	if box.owner == "" && statusOf(err) == http.StatusUnauthorized {
		box.keyed = true
	}
	if box.keyed && statusOf(err) == http.StatusUnauthorized {
		withKey := sdk.WithHeaders(map[string]string{"OPEN-SANDBOX-API-KEY": s.key})
		err = call(proxy, s.http, sdk.WithHeaders(endpoint.Headers), withKey)
	}
	return err
}

// kill takes no context, as it is most needed when the run's has ended. box may be nil.
func (box *sandbox) kill() (err error) {
	if box == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefWait)
	defer cancel()
	for try := range time.Duration(3) {
		time.Sleep(try * 100 * time.Millisecond)
		err = box.server.lifecycle.DeleteSandbox(ctx, box.id)
		if err == nil || statusOf(err) == http.StatusNotFound {
			return nil
		}
	}
	const step = "kill a sandbox, which stays until its lifetime ends"
	return box.server.explain(context.Background(), step, err, box.owner != "")
}
