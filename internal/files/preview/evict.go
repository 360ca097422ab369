package preview

import (
	"slices"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// maxKept is how many previews a store holds.
const maxKept = 200

// evict sorts out the previews, given oldest first, that have expired or must make room.
func evict(all []*kept) (stay, leave []*kept) {
	var live []*kept
	for _, k := range slices.Backward(all) {
		if time.Now().Before(k.expires()) {
			live = append(live, k)
		} else {
			leave = append(leave, k)
		}
	}
	if len(live) == 0 {
		return nil, leave
	}
	// The newest always stays, and has the limit that was set last.
	newest, rest := live[0], live[1:]
	worth := map[*kept]int{}
	for _, k := range rest {
		worth[k] = k.worth()
	}
	slices.SortStableFunc(rest, func(a, b *kept) int { return worth[b] - worth[a] })
	stay = append(stay, newest)
	total := newest.room()
	for _, k := range rest {
		if len(stay) >= maxKept || total+k.room() > newest.MaxTotal {
			leave = append(leave, k)
			continue
		}
		stay = append(stay, k)
		total += k.room()
	}
	return stay, leave
}

// worth ranks what is lost with a preview. An applied one has the only copy of what it replaced,
// while an open one can be made again. One whose workspace is gone is of use only if that comes back.
func (k *kept) worth() int {
	switch {
	case paths.Absent(k.Tops[0]):
		return 0
	case k.state == stateOpen:
		return 1
	}
	return 2
}
