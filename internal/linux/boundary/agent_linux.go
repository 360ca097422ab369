package boundary

import (
	"time"

	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An Agent is what the run of a whole agent has besides its policy. None of it is recorded.
type Agent struct {
	// Secrets are its keys and logins. It has their stand-ins already.
	Secrets []secrets.Binding
	// Shown has what it reads in place of some hidden files.
	Shown map[string][]byte
	// State lists the places whose changes no undo is to take back.
	State []string
}

func (a *Agent) bindings() []secrets.Binding {
	if a == nil {
		return nil
	}
	return a.Secrets
}

func (a *Agent) state() []string {
	if a == nil {
		return nil
	}
	return a.State
}

// Cut returns what an agent has changed since the last cut. What follows is saved as the run next.
// It must be called once more after Report. It returns false if the run saves nothing.
func (b *Boundary) Cut(next string) (piece undo.Piece, saves bool) {
	// A file that stays open, such as a log, must not hold up every cut.
	const longest, pause = 200 * time.Millisecond, 5 * time.Millisecond
	for began, busy := time.Now(), true; busy; {
		b.broker.Inspect(func(rules *access.Rules) {
			saves = b.saver != nil
			busy = saves && time.Since(began) < longest && b.saver.Busy()
			if saves && !busy {
				piece, b.saver = b.saver.Cut(next, rules.MayHoldSecret)
				b.broker.SaveWith(b.saver)
			}
		})
		if busy {
			time.Sleep(pause)
		}
	}
	return piece, saves
}
