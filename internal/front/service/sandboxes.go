package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
)

// LongestLifetime is the most that a lasting sandbox can be given.
const LongestLifetime = 24 * time.Hour

const imageNote = "image"

// ImageOf returns the image that a sandbox was started with, or "".
func ImageOf(s cordon.Sandbox) string { return strings.Join(s.Notes[imageNote], "") }

// StartSandbox starts one that ends with this server. It publishes no port, as the host's loopback is all tenants'.
func (t *Tenant) StartSandbox(ctx context.Context, workspace, image string, s cordon.Sandbox) (cordon.Sandbox, error) {
	policy, err := t.Policy(workspace, image)
	if err != nil {
		return s, err
	}
	notes := map[string][]string{imageNote: {image}}
	maps.Copy(notes, s.Notes)
	s.Workspace, s.Notes = policy.Workspace, notes
	if err := t.service.enter(); err != nil {
		return s, err
	}
	defer t.service.working.Done()
	t.making.Lock()
	defer t.making.Unlock()
	running, err := t.Runner().Sandboxes(ctx)
	switch most := t.service.Limits.Sandboxes; {
	case err != nil:
		return s, err
	case slices.ContainsFunc(running, func(other cordon.Sandbox) bool { return other.Name == s.Name }):
		return s, refusal(ErrConflict, "run in it, or stop it first", "a sandbox named %s is running already", s.Name)
	case len(running) >= most:
		return s, refusal(ErrBusy, "stop one first", "the tenant has %d sandboxes, which is the most", most)
	}
	s.Tied = true
	s.Publish = nil
	s.Idle = min(s.Idle, LongestLifetime)
	s.Lifetime = min(s.Lifetime, LongestLifetime)
	s, err = t.Runner().StartSandbox(ctx, s)
	if err == nil {
		maps.DeleteFunc(t.sandboxes, func(name string, _ bool) bool {
			return !slices.ContainsFunc(running, func(other cordon.Sandbox) bool { return other.Name == name })
		})
		t.sandboxes[s.Name] = true
	}
	return s, err
}

// Sandbox returns the one that is running under this name.
func (t *Tenant) Sandbox(ctx context.Context, name string) (cordon.Sandbox, error) {
	running, err := t.Runner().Sandboxes(ctx)
	if i := slices.IndexFunc(running, func(s cordon.Sandbox) bool { return s.Name == name }); i >= 0 {
		return running[i], nil
	}
	return cordon.Sandbox{}, cmp.Or(err, refusal(ErrNotFound,
		"one ends when it is idle, its lifetime is up or its server stops", "no sandbox named %.80q is running", name))
}
