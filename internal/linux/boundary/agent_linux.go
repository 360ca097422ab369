package boundary

import (
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/broker"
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
	// SharedState has those of them that an agent outside uses too.
	SharedState []string
	// Home is its private directory.
	Home broker.AgentHome
	// MakesWorktrees lets it add worktrees where Claude Code does.
	MakesWorktrees bool
}

// keepSymlinksOut takes the right to make or bring a symlink from each of Landlock's rules that covers shared state.
// A place has the rights of all rules above it, so that includes the ceiling of a run that asks.
func (a *Agent) keepSymlinksOut(rules landlock.Rules) landlock.Rules {
	if a == nil {
		return rules
	}
	writable := rules.Write
	rules.Write = nil
	for _, path := range writable {
		overlaps := func(state string) bool { return paths.Within(path, state) || paths.Within(state, path) }
		if slices.ContainsFunc(a.SharedState, overlaps) {
			rules.WritePlain = append(rules.WritePlain, path)
		} else {
			rules.Write = append(rules.Write, path)
		}
	}
	return rules
}

func (b *Boundary) agentForBroker() *broker.Agent {
	a := b.spec.Agent
	if a == nil {
		return nil
	}
	agent := &broker.Agent{Home: a.Home, SharedState: a.SharedState, AllRights: b.plan.Landlock.Write}
	if a.MakesWorktrees {
		agent.OpenWorktree = b.openWorktree
	}
	return agent
}

// openWorktree is [broker.Agent.OpenWorktree].
func (b *Boundary) openWorktree(top string) (*access.Rules, error) {
	before := b.rules
	wider, err := before.WithWorktree(top)
	if err != nil {
		return nil, err
	}
	b.rules = wider
	if b.tier.name() == cordon.TierLandlock {
		return wider, nil
	}
	if err := b.mountWorktree(top); err != nil {
		b.rules = before
		return nil, err
	}
	return wider, nil
}

func (b *Boundary) mountWorktree(top string) error {
	tree, err := b.treeAt(top, nil) // it is empty
	if err != nil {
		return err
	}
	return b.sandbox.Widen(mounts.Widening{Covers: b.covers(), Trees: [][]mounts.Step{tree}})
}

// closeWorktree is [broker.Config.CloseWorktree].
func (b *Boundary) closeWorktree(top string) *access.Rules {
	rules, record := b.rules.WithoutWorktree(top)
	b.rules = rules
	if b.tier.name() == cordon.TierLandlock {
		return rules
	}
	widening := mounts.Widening{Covers: b.covers()}
	if record != "" && !slices.ContainsFunc(rules.Below(record), access.Node.Guarded) {
		widening.Uncover = []string{record}
	}
	_ = b.sandbox.Widen(widening) // or the record stays, and its removal fails
	return rules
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

// SweepWorkspace sets aside what an agent that still runs has planted there.
func (b *Boundary) SweepWorkspace() { b.broker.SweepWorkspace(false) }

// SweepWorkspaceIfIdle skips a moment in which git may have written only half of a repository.
func (b *Boundary) SweepWorkspaceIfIdle() { b.broker.SweepWorkspace(true) }
