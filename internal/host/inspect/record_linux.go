package inspect

import (
	"fmt"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const (
	// maxListed is how many requests a result lists. Past half of that, only those that matter most are.
	maxListed       = 1000
	maxRecordedPath = 500
)

// A record merges the requests that went the same way, in the order in which they were answered.
type record struct {
	list    []cordon.Request
	index   map[string]int
	omitted int
}

func (in *Inspector) note(entry cordon.Request) {
	entry.Method, entry.Path = textfmt.Shorten(entry.Method, 40), textfmt.Shorten(entry.Path, maxRecordedPath)
	in.Feed.Requested(entry)
	key := fmt.Sprintf("%#v", entry)
	in.mu.Lock()
	defer in.mu.Unlock()
	r := &in.record
	i, listed := r.index[key]
	if !listed && len(r.list) >= roomFor(entry) {
		r.omitted++
		return
	}
	if r.index == nil {
		r.index = map[string]int{}
	}
	if !listed {
		i = len(r.list)
		r.list, r.index[key] = append(r.list, entry), i
	}
	r.list[i].Count++
}

// roomFor keeps a large install's downloads from crowding out a request that changes something.
func roomFor(entry cordon.Request) int {
	if entry.Method == "GET" || entry.Method == "HEAD" {
		return maxListed / 2
	}
	return maxListed
}

// List puts the requests so far in a result.
func (in *Inspector) List(result *cordon.Result) {
	in.mu.Lock()
	defer in.mu.Unlock()
	result.Requests, result.RequestsOmitted = slices.Clone(in.record.list), in.record.omitted
}
