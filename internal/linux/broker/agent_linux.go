package broker

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An Agent has the rules that only the run of a whole agent has.
type Agent struct {
	Home AgentHome
	// SharedState lists the real places that an agent outside uses too. Landlock lets no symlink or
	// directory into them, so the broker makes the calls that bring nothing which leads out.
	SharedState []string
	// AllRights lists the places where Landlock has no such limit. In any other the broker makes those calls too.
	AllRights []string
	// OpenWorktree, if not nil, adds a new worktree to the sandbox and returns the new rules.
	OpenWorktree func(top string) (*access.Rules, error)
}

// agentCalls sees an agent's changes before [writes] does, and takes those to which its own rules apply.
type agentCalls struct {
	*writes
	Agent
	allRights tiedRules
	// worktrees has those that were made in this run.
	worktrees map[string]bool
	// saves has the temp files in memory, by the paths that they were opened with.
	saves map[string]*os.File
}

func newAgentCalls(w *writes, agent Agent) *agentCalls {
	return &agentCalls{
		writes:    w,
		Agent:     agent,
		allRights: tie(agent.AllRights),
		worktrees: map[string]bool{},
		saves:     map[string]*os.File{},
	}
}

func (a *agentCalls) judge(r *request) (outcome answer, handled bool) {
	switch r.Action {
	case notify.Open, notify.OpenHow, notify.Creat:
		if a.listsMounts(r) {
			return a.openMountList(r), true
		}
		return a.openInHome(r)
	case notify.Mkdir, notify.Unlink, notify.Rmdir, notify.Symlink:
		if p := a.locate(r, false); p != nil {
			return a.changeName(r, p)
		}
	case notify.Rename, notify.Link:
		follows := r.Action == notify.Link && r.HasAT(unix.AT_SYMLINK_FOLLOW)
		m := move{from: a.locate(r, follows), to: a.view.Locate(&r.Request, r.NewPath(), false)}
		if m.from != nil && m.to != nil {
			return a.move(r, m)
		}
	default:
	}
	return proceed, false
}

func (a *agentCalls) changeName(r *request, p *place) (outcome answer, handled bool) {
	makes := r.Action == notify.Mkdir || r.Action == notify.Symlink
	switch {
	case r.Action == notify.Unlink && a.saves[p.Path] != nil:
		return a.endSave(r, p, nil), true
	case makes == p.Exists():
		return proceed, false // it fails as it would outside
	case r.Action == notify.Symlink && a.isSharedState(p):
		return a.symlinkInState(r, p), true
	case r.Action == notify.Mkdir && a.leadsToWorktree(p):
		return a.mkdirForWorktree(r, p), true
	case makes && a.copiesWorkspace(r, p):
		return a.copyToWorktree(r, p), true
	}
	return a.changeNameInHome(r, p)
}

func (a *agentCalls) move(r *request, m move) (outcome answer, handled bool) {
	if a.saves[m.from.Path] != nil {
		return a.endSave(r, m.from, m.to), true
	}
	if !m.from.Exists() {
		return proceed, false
	}
	if r.Action == notify.Rename {
		m.flags = r.Flags()
	}
	if m.flags&^unix.RENAME_NOREPLACE == 0 {
		return a.moveInHome(r, m)
	}
	if a.isSharedState(m.from) || a.isSharedState(m.to) {
		return answer(unix.EINVAL), true // as a file system without these flags says
	}
	return proceed, false
}

// SweepWorkspace has the guard sweep that. With ifIdle it does not while a change may be under way.
func (b *Broker) SweepWorkspace(ifIdle bool) {
	b.between(func() {
		if !ifIdle || b.activity.idle() {
			b.guard.SweepWorkspace()
			b.reportSetAside()
		}
	})
}
