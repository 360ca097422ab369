package preview

import (
	"slices"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// maxKept is how many previews a store holds.
const maxKept = 200

// evict sorts out the previews, given oldest first, that have expired or must make room.
func evict(all []*stored) (keep, drop []*stored) {
	var live []*stored
	for _, p := range slices.Backward(all) {
		if time.Now().Before(p.expires()) {
			live = append(live, p)
		} else {
			drop = append(drop, p)
		}
	}
	if len(live) == 0 {
		return nil, drop
	}
	// The newest is always kept, and has the limit that was set last.
	newest, rest := live[0], live[1:]
	worth := map[*stored]int{}
	for _, p := range rest {
		worth[p] = p.worth()
	}
	slices.SortStableFunc(rest, func(a, b *stored) int { return worth[b] - worth[a] })
	keep = append(keep, newest)
	total := newest.diskUse()
	for _, p := range rest {
		if len(keep) >= maxKept || total+p.diskUse() > newest.MaxTotal {
			drop = append(drop, p)
			continue
		}
		keep = append(keep, p)
		total += p.diskUse()
	}
	return keep, drop
}

// worth ranks what is lost with a preview. An applied one has the only copy of what it replaced,
// while an open one can be made again. One whose workspace is gone is of use only if that comes back.
func (p *stored) worth() int {
	switch {
	case paths.Absent(p.Roots[0]):
		return 0
	case p.isOpen():
		return 1
	}
	return 2
}
