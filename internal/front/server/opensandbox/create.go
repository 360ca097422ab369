package opensandbox

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/policy/access"
)

type platform struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
}

var ourPlatform = platform{runtime.GOOS, runtime.GOARCH}

type createRequest struct {
	Image struct {
		URI  string
		Auth any
	}
	Entrypoint     []string
	Timeout        *int64
	ResourceLimits map[string]string
	Env, Metadata  map[string]string
	NetworkPolicy  networkPolicy
	Platform       *platform
	// SecureAccess changes nothing, as every route is authenticated.
	SecureAccess bool

	SnapshotID, TemplateID, ResourceRequests, Lifecycle, CredentialProxy, Volumes, Extensions any
}

func (in createRequest) check() error {
	lacking := map[string]any{
		"snapshotId":       in.SnapshotID,
		"templateId":       in.TemplateID,
		"resourceRequests": in.ResourceRequests,
		"lifecycle":        in.Lifecycle,
		"credentialProxy":  in.CredentialProxy,
		"volumes":          in.Volumes,
		"extensions":       in.Extensions,
		"image.auth":       in.Image.Auth,
	}
	for _, name := range slices.Sorted(maps.Keys(lacking)) {
		if asks(lacking[name]) {
			return unsupported("the field %q", name)
		}
	}
	switch longest := int64(service.LongestLifetime / time.Second); {
	case in.Image.URI == "":
		return invalid("the request names no image")
	case in.Platform != nil && *in.Platform != ourPlatform:
		return unsupported("a platform other than its host's, which is %s/%s", ourPlatform.OS, ourPlatform.Arch)
	case in.Timeout != nil && (*in.Timeout < 1 || *in.Timeout > longest):
		return invalid("the timeout must be from 1 to %d seconds", longest)
	}
	return checkMetadata(in.Metadata)
}

func create(c *call) error {
	var in createRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	if err := cmp.Or(c.checkServer(), in.check()); err != nil {
		return err
	}
	b := &box{
		id:         newID(),
		image:      in.Image.URI,
		tenant:     c.tenant,
		env:        in.Env,
		metadata:   in.Metadata,
		entrypoint: append([]string{}, in.Entrypoint...),
	}
	b.life, b.cancel = context.WithCancel(context.Background())
	c.box = b
	if err := cmp.Or(c.start(in), c.ctx.Err()); err != nil { // nobody would know its id
		c.end(b, c.by)
		return err
	}
	return c.answer(http.StatusAccepted, b.info(true))
}

func (c *call) checkServer() error {
	if c.service.Peers != nil {
		return unsupported("the OpenSandbox protocol in a fleet, which has no lasting sandboxes; use a single server")
	}
	if _, lasting := cordon.As[cordon.Lasting](c.tenant.Runner().Backend); !lasting {
		return unsupported(
			"the OpenSandbox protocol on this server's backend, which has no lasting sandboxes; use the local backend on Linux")
	}
	return nil
}

func (c *call) start(in createRequest) error {
	b, ctx := c.box, context.WithoutCancel(c.ctx)
	c.sweep(ctx, c.tenant)
	if err := b.shape(in); err != nil {
		return err
	}
	// The daemon's timers cannot be reset, so it gets the most, and expiry is ours.
	started, err := c.tenant.StartSandbox(ctx, b.id, b.image, cordon.Sandbox{
		Name:     b.id,
		Idle:     service.LongestLifetime,
		Lifetime: service.LongestLifetime,
	})
	if err != nil {
		return err
	}
	b.created, b.expires = started.Started, started.Started.Add(started.Lifetime)
	if in.Timeout != nil {
		b.expires = b.created.Add(time.Duration(*in.Timeout) * time.Second)
	}
	if err := c.keep(b); err != nil || idles(b.entrypoint) {
		return err
	}
	entry, err := c.startInBackground(commandRequest{Argv: b.entrypoint})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entry = entry
	return err
}

// shape makes the workspace, and settles the policy.
func (b *box) shape(in createRequest) (err error) {
	b.policy, err = b.tenant.Policy(b.id, b.image)
	if err != nil {
		return err
	}
	b.policy.Sandbox, b.root = b.id, b.policy.Workspace
	env, envErr := service.Environment(b.policy, b.env)
	err = cmp.Or(envErr, b.narrowResources(in.ResourceLimits), narrowNetwork(&b.policy, in.NetworkPolicy))
	if err != nil {
		return err
	}
	rules, err := access.Compile(b.policy, env)
	if err == nil && slices.Contains(rules.Links, paths.Link{Path: access.WorkspaceAlias, Target: rules.Workspace}) {
		b.root = access.WorkspaceAlias
	}
	return err
}

// idles reports whether an entrypoint is there only to keep a container alive.
func idles(entrypoint []string) bool {
	return slices.Contains([]string{"", "tail -f /dev/null", "sleep infinity"}, strings.Join(entrypoint, " "))
}
