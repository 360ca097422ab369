package observer

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/activity"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// A Recorder collects the denials and the changes of one run.
//
// Denied may be called from any goroutine at any time, so a denial need not come through the listener.
// All other methods are for one goroutine at a time, which the broker's lock ensures.
type Recorder struct {
	// Feed, if not nil, is told of each denial too. Set it before the first.
	Feed *activity.Feed
	// Making, if not nil, is told before the command makes a name that is free on the host.
	Making func(path string)

	denied denialLog
	// inPassing has the denials that are reported only if nothing else explains a failure.
	inPassing denials.List
	// changes is nil unless they are listed.
	changes *changes
	// deniedLinks has the source of each denied hard link, by its new name.
	deniedLinks map[string]string
	setAside    []string
}

// NewRecorder returns an empty record. Without listChanges, its reports list no changed files.
func NewRecorder(listChanges bool) *Recorder {
	r := &Recorder{deniedLinks: map[string]string{}}
	if listChanges {
		r.changes = &changes{}
	}
	return r
}

// Denied records a denied call, and the access that would have let it through.
func (r *Recorder) Denied(denial cordon.Denial, needs ...access.Need) {
	r.denied.update(func(list *denials.List) { list.Add(denial, needs...) })
	r.Feed.Denied(denial)
}

// DeniedInPassing records a denied call that commands nearly always do without.
func (r *Recorder) DeniedInPassing(denial cordon.Denial, needs ...access.Need) {
	r.denied.update(func(*denials.List) { r.inPassing.Add(denial, needs...) })
}

// Failed says that the command has failed, so that the report has the denial that may be the cause.
func (r *Recorder) Failed() {
	r.denied.update(func(list *denials.List) {
		if list.Empty() {
			*list, r.inPassing = r.inPassing, denials.List{}
		}
		list.ListLatest()
	})
}

// LinkDenied records a denied hard link. The denial is withdrawn if the command then makes newName
// in another way, unless something else had been denied on that file.
func (r *Recorder) LinkDenied(denial cordon.Denial, newName string) {
	r.denied.update(func(list *denials.List) {
		if !list.Has(denial.Op, denial.Target) && len(r.deniedLinks) < denials.MaxKept {
			r.deniedLinks[newName] = denial.Target
		}
		list.Add(denial)
	})
	r.Feed.Denied(denial)
}

// Creating withdraws the denials that a new name shows the command to do without.
func (r *Recorder) Creating(p *fileview.Place) {
	if r.Making != nil && p.WritesHost() && !p.Exists() {
		r.Making(p.Path)
	}
	// The command looked for a name in /tmp, and makes do with its own.
	if p.Store == access.Private && r.denied.used.Load() {
		r.denied.update(func(list *denials.List) {
			list.Withdraw(cordon.OpRead, p.Path)
			list.Withdraw(cordon.OpWrite, p.Path)
			r.inPassing.Withdraw(cordon.OpRead, p.Path)
		})
		r.Feed.Withdraw(cordon.OpRead, p.Path)
		r.Feed.Withdraw(cordon.OpWrite, p.Path)
	}
	// It could not link a file, and copies it.
	if source, ok := r.deniedLinks[p.Path]; ok {
		delete(r.deniedLinks, p.Path)
		r.denied.update(func(list *denials.List) { list.Withdraw(cordon.OpWrite, source) })
		r.Feed.Withdraw(cordon.OpWrite, source)
	}
}

// Changing must come before a file of the host changes.
func (r *Recorder) Changing(p *fileview.Place) {
	if r.changes != nil {
		r.changes.watch(p)
	}
}

// SetAside records a protected file that was found changed. movedTo is "" if it could not be moved.
func (r *Recorder) SetAside(path, movedTo string) {
	denial := cordon.Denial{Op: cordon.OpWrite, Target: path, Rule: cordon.RuleProtected}
	r.denied.update(func(list *denials.List) { list.AddFirst(denial, access.Need{Op: cordon.OpWrite, Path: path}) })
	r.Feed.Denied(denial)
	if movedTo != "" {
		r.setAside = append(r.setAside, movedTo)
	}
}

// Report fills in the denials, the elevation and the changes of a result. With
// anew, the next report has only what comes after this one.
func (r *Recorder) Report(result *cordon.Result, rules *access.Rules, anew bool) {
	r.denied.update(func(list *denials.List) {
		list.Fill(result, rules)
		if anew {
			*list, r.inPassing = denials.List{}, denials.List{}
		}
	})
	result.SetAside = slices.Clone(r.setAside)
	result.Changed = []string{}
	if r.changes != nil {
		result.Changed, result.ChangedOmitted = r.changes.report(rules.Workspace)
	}
	if anew {
		r.setAside = nil
	}
	if anew && r.changes != nil {
		r.changes = &changes{}
	}
}

// A denialLog is a list with its lock. No other lock is taken while that is held.
type denialLog struct {
	mu   sync.Mutex
	list denials.List
	// used lets a run with no denial make names without taking the lock.
	used atomic.Bool
}

func (l *denialLog) update(change func(*denials.List)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used.Store(true)
	change(&l.list)
}
