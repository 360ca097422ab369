package rpc

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/runner"
)

// A call is an operation in progress.
type call struct {
	api.Call
	server  *server
	ctx     context.Context
	cancel  context.CancelCauseFunc
	signals chan os.Signal
	manner  api.Manner
	// run is the ID of the latest run that has started.
	run string
	// pipe is the command's end of an open input.
	pipe *os.File

	// sending keeps every event before the last one.
	sending  sync.Mutex
	finished bool

	// mu guards the rest, and changed is signalled with each change and when ctx ends.
	mu         sync.Mutex
	changed    sync.Cond
	unacked    int64
	input      [][]byte
	queued     int
	inputEnded bool
	asked      map[string]chan api.Answer
}

func newCall(ctx context.Context, s *server, request api.Call) *call {
	c := &call{Call: request, server: s, signals: make(chan os.Signal, 16), asked: map[string]chan api.Answer{}}
	c.ctx, c.cancel = context.WithCancelCause(trail.WithCaller(ctx, "", s.Person))
	c.changed.L = &c.mu
	context.AfterFunc(c.ctx, func() { c.update(func() {}) })
	return c
}

func (c *call) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
}

func (c *call) perform(operation Operation) {
	data, err := operation.perform(c)
	if rejected, ok := errors.AsType[rejection](context.Cause(c.ctx)); ok {
		err = rejected.error
	}
	c.cancel(nil)
	c.update(func() { c.input, c.inputEnded = nil, true })
	if c.pipe != nil {
		_ = c.pipe.Close() // which ends a write that waits
	}
	event := "result"
	if err != nil {
		document := explain(err)
		document.ID = c.run
		event, data = "error", c.manner.Worded(document)
	}
	c.server.mu.Lock()
	delete(c.server.calls, c.ID)
	c.server.mu.Unlock()

	c.sending.Lock()
	defer c.sending.Unlock()
	c.finished = true
	c.server.send(c.ID, event, data)
}

func (c *call) send(event string, data any) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.finished {
		c.server.send(c.ID, event, data)
	}
}

// load returns the config with the call's additions, and a runner with its approver and its secrets.
func (c *call) load() (*config.Config, *runner.Runner, error) {
	settings, r, err := c.server.Load(c.ctx, c.Options.Policy)
	if err != nil {
		return nil, nil, err
	}
	r.Approver, err = c.approver()
	if err != nil {
		return nil, nil, err
	}
	r.Host, err = supplySecrets(&settings.Policy, c.Options.SecretValues)
	return settings, r, err
}

// supplySecrets makes values those of Cordon's own variables for one run, which keeps them from the command and
// from the record. That holds only for a name that the policy has as a secret.
func supplySecrets(policy *cordon.Policy, values map[string]string) (host *cordon.Host, err error) {
	if len(values) == 0 {
		return host, nil
	}
	own := account.Process()
	host = &cordon.Host{Env: slices.Clone(own.Environ()), Umask: own.Umask()}
	for name, value := range values {
		if !access.IsSecret(*policy, name) || value == "" {
			return nil, cordon.GateArguments.Refuse("give it a value, and its host as in secret: [\"NAME@HOST\"]",
				"%.80q is empty, or is no secret of the policy", name)
		}
		host.Env = slices.DeleteFunc(host.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		host.Env = append(host.Env, name+"="+value)
	}
	for i := range policy.Network.Secrets {
		if secret := &policy.Network.Secrets[i]; values[secret.Name] != "" {
			secret.File, secret.Command, secret.Keyring = "", nil, ""
		}
	}
	return host, nil
}
