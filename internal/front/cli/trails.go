package cli

import (
	"cmp"

	"github.com/cordon-run/cordon/internal/db/trail"
)

// newTrail makes one for each set of options, however often a server asks.
func (a *app) newTrail(options trail.Options) *trail.Trail {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.trails[options] == nil {
		a.trails[options] = trail.New(trail.DefaultDir(), options)
	}
	a.first = cmp.Or(a.first, a.trails[options])
	return a.trails[options]
}

func (a *app) trail() *trail.Trail {
	a.mu.Lock()
	first := a.first
	a.mu.Unlock()
	if first != nil {
		return first
	}
	return a.newTrail(trail.Options{})
}

func (a *app) closeTrails() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.trails {
		_ = s.Leave() // every write was committed
	}
	if a.database != nil {
		_ = a.database.Close() // the same
	}
}
