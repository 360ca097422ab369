package daemon

import (
	"slices"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/activity"
)

// opActivity carries a batch from the daemon. As the opening of a connection, it asks for a background run's.
const opActivity op = "activity"

// A relay takes a run's activity where it belongs. While the command runs, that is its caller. Afterwards
// the daemon writes the audit trail itself, or, if that is on a server, tells whoever follows the run.
type relay struct {
	request *buildRequest

	mu sync.Mutex
	// to is nil while nobody listens, and unheard then has what came.
	to         *conn
	unheard    activity.Tally
	background bool
	// These are set by the first batch that the daemon records.
	trail *trail.Trail
	log   *trail.ActivityLog
}

// newRelay also makes it the listener of the request's command.
func newRelay(request *buildRequest, caller *conn) *relay {
	r := &relay{request: request, to: caller}
	if request.Listens {
		request.Command.Activity = r.hear
	}
	return r
}

func (r *relay) hear(batch cordon.Activity) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.background && r.request.Trail.Dir != "" {
		r.openLog().Add(batch)
		return
	}
	r.unheard.Add(batch)
	r.send()
}

// send is called with r.mu held.
func (r *relay) send() {
	if r.to == nil || r.unheard.Empty() {
		return
	}
	batch := r.unheard.TakeAll()
	batch.Background = r.background
	if r.to.Send(message{Op: opActivity, Activity: batch}) != nil {
		r.to = nil
		r.unheard.Add(batch)
	}
}

// openLog redacts as the runner does. It is called with r.mu held.
func (r *relay) openLog() *trail.ActivityLog {
	if r.log == nil {
		command, where := r.request.Command, r.request.Trail
		redactor := redact.New(command.Args, r.request.Host.Env, command.Env)
		r.trail = trail.New(where.Dir, trail.Options{Tenant: where.Tenant})
		r.log = r.trail.ActivityLog(command.ID, true, redactor.Name)
	}
	return r.log
}

// enterBackground is for when the caller has heard all that the command did.
func (r *relay) enterBackground() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.background, r.to = true, nil
}

// close is for after the last batch.
func (r *relay) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log != nil {
		_ = r.log.Flush() // nobody is there to tell
		r.log.Close()
		_ = r.trail.Close()
	}
}

// unsent returns a relay with only what a follower that comes late has yet to hear.
func (r *relay) unsent() *relay {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &relay{unheard: r.unheard, background: r.background}
}

// follow sends a background run's activity until it is over.
func (d *daemon) follow(id string, follower *conn) {
	d.mu.Lock()
	runs := slices.Clone(d.runs)
	d.mu.Unlock()
	i := slices.IndexFunc(runs, func(r *run) bool { return r.id == id && r.wentToBackground() })
	if i < 0 {
		return
	}
	relay := runs[i].relay
	relay.mu.Lock()
	relay.to = follower
	relay.send()
	relay.mu.Unlock()
	<-runs[i].over
}

// followBackground listens for as long as this process lives, if the daemon cannot record by itself.
func (r *Remote) followBackground() {
	if !r.request.Listens || r.request.Trail.Dir != "" {
		return
	}
	c, err := r.dial()
	if err != nil {
		return // the sandbox has ended, and the processes with it
	}
	go func() {
		defer c.Close()
		err := c.Send(message{Op: opActivity, Protocol: protocol, Run: r.request.Command.ID})
		for err == nil {
			var m message
			m, _, err = c.Receive()
			if err == nil && m.Op == opActivity {
				r.hear(m.Activity)
			}
		}
	}()
}
