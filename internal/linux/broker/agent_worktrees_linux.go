package broker

import (
	"bytes"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// Claude Code makes its worktrees below a protected name, and one outside would take up the settings in them.
// So the broker makes the empty directory, and protects in it what is protected in the workspace. Git's checkout
// can then put only what trusted commits have at those names.

func (a *agentCalls) leadsToWorktree(p *place) bool {
	const most = 256 // each adds to the rules
	return a.OpenWorktree != nil && len(a.worktrees) < most && a.rules().MayMakeForWorktree(p.Path)
}

func (a *agentCalls) mkdirForWorktree(r *request, p *place) answer {
	outcome := a.takeStep(r, p, guard.Step{Path: p.Path, Directory: true, Mode: r.Caller().ApplyUmask(r.Value())})
	if outcome != succeed || !a.rules().NamesWorktree(p.Path) {
		return outcome
	}
	rules, err := a.OpenWorktree(p.Path)
	if err != nil {
		a.inHostDir(p.Path, func(dir int, name string) error { return unlink(dir, name, true) })
		return a.deny(r, edit{place: p, change: guard.Create, makesDir: true}, cordon.RuleProtected)
	}
	a.follow(rules)
	a.worktrees[p.Path] = true
	return succeed
}

// copiesWorkspace reports whether a call gives a new worktree a protected directory or symlink that the workspace has.
// A checkout cannot stage a symlink, as git looks at it at once.
func (a *agentCalls) copiesWorkspace(r *request, p *place) bool {
	top := a.rules().WorktreeAround(p.Path)
	if !a.worktrees[top] || !a.guard.Tracks(p.Path) {
		return false
	}
	if r.Action == notify.Mkdir {
		return paths.StampOf(a.rules().Workspace + p.Path[len(top):]).Is(unix.S_IFDIR)
	}
	target, ok := r.Text(r.Args[0])
	return ok && target != "" && target == a.guard.LinkInWorkspace(p.Path)
}

func (a *agentCalls) copyToWorktree(r *request, p *place) answer {
	if r.Action == notify.Mkdir {
		return a.mkdirForWorktree(r, p)
	}
	return a.takeStep(r, p, guard.Step{Path: p.Path, Link: a.guard.LinkInWorkspace(p.Path)})
}

// takeStep makes a protected name, which the guard then takes for the person's.
func (a *agentCalls) takeStep(r *request, p *place, step guard.Step) answer {
	if !r.mayActFor() || !step.Directory && step.Link == "" {
		return answer(unix.EINTR)
	}
	a.activity.begin(r)
	a.beforeChange(p)
	defer a.clearCaches()
	a.fastPath.Invalidate(r.Now)
	return answerFor(a.guard.CheckOut(nil, []guard.Step{step}))
}

// cleansUp reports whether the caller is the agent's own program, which removes a worktree file by file.
// It gains nothing by stopping halfway, as it could make the worktree again with no files.
func (a *agentCalls) cleansUp(r *request) bool {
	return a != nil && a.OpenWorktree != nil && a.Home.IsAgent(r.Caller())
}

// listsMounts is true of the open with which Claude Code looks for mounts in a worktree. It keeps one that has any.
func (a *agentCalls) listsMounts(r *request) bool {
	if r.Action != notify.Open || r.Flags()&notify.WriteFlags != 0 || !a.rules().HasWorktrees() {
		return false
	}
	return r.PathText() == mountList && a.rules().Repo != nil && a.cleansUp(r)
}

const mountList = "/proc/self/mountinfo"

// openMountList leaves out the sandbox's own mounts in the worktrees and their records. The host's stay listed.
func (a *agentCalls) openMountList(r *request) answer {
	how, ok := r.Opening()
	inside, err := os.ReadFile(r.Caller().Proc("mountinfo"))
	outside, ownErr := os.ReadFile(mountList)
	if !ok || errors.Join(err, ownErr) != nil {
		return proceed
	}
	onHost := map[string]bool{}
	for line := range bytes.Lines(outside) {
		onHost[mountPoint(line)] = true
	}
	var shown []byte
	for line := range bytes.Lines(inside) {
		point := mountPoint(line)
		ofWorktree := a.rules().WorktreeAround(point) != "" || paths.Within(point, a.rules().Repo.Common+"/worktrees")
		if !ofWorktree || onHost[point] {
			shown = append(shown, line...)
		}
	}
	file, err := sealedCopy(shown, &unix.Stat_t{Mode: 0o444})
	if err != nil {
		return answerFor(err)
	}
	defer file.Close()
	fd, err := unix.Open(notify.FDPath(int(file.Fd())), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	r.how = how
	return r.handOver(fd)
}

func mountPoint(line []byte) string {
	const field = 4
	fields := strings.Split(string(line), " ")
	if len(fields) <= field {
		return "/"
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(fields[field])
}
