package provenance

import (
	"container/heap"
	"strings"

	"github.com/cordon-run/cordon/internal/git/gitobject"
)

const (
	// maxMade bounds the commits that one run adds to a ledger by name. The rest lie behind opaque ones.
	maxMade = 2000
	// maxSearched bounds a walk through the older history.
	maxSearched = 20_000
)

type node struct {
	id gitobject.ID
	gitobject.Commit
	old bool
}

// A queue gives the newest commit first, and of two as new the old one.
type queue []node

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(n any)   { *q = append(*q, n.(node)) }

func (q queue) Less(i, j int) bool {
	if q[i].Time != q[j].Time {
		return q[i].Time > q[j].Time
	}
	return q[i].old && !q[j].old
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// A comparison finds the commits that are reachable now and were not before. Their
// dates only order the walk: a false one can make an old commit count as new, never the reverse.
type comparison struct {
	store *gitobject.Store
	// old has the commits that are known to have been reachable, and queued those of them that are walked.
	old, queued map[gitobject.ID]bool
	// kept has those that a ref or a new commit now leads to.
	kept  map[gitobject.ID]bool
	made  entries
	queue queue
	// open counts the commits in the queue that may be new.
	open int
}

// madeSince returns the new commits, and the old ones that were left behind. known is the ledger so far.
func madeSince(gitDir string, before []gitobject.Ref, known entries) entries {
	c := &comparison{old: map[gitobject.ID]bool{}, queued: map[gitobject.ID]bool{}, made: entries{}}
	c.kept = map[gitobject.ID]bool{}
	for _, ref := range before {
		c.old[ref.ID] = true
	}
	for id, tags := range known {
		if tags&tagLeft != 0 {
			c.old[id] = true
		}
	}
	c.store = gitobject.Open(gitDir)
	defer c.store.Close()
	for _, ref := range gitobject.Refs(gitDir) {
		c.addNew(ref.ID)
	}
	if c.open > 0 {
		for _, ref := range before {
			c.addOldRef(ref)
		}
	}
	for c.open > 0 {
		c.step()
	}
	for _, ref := range before {
		if !c.kept[ref.ID] {
			c.made[ref.ID] |= tagLeft
		}
	}
	return c.made
}

// addOldRef leaves out tags once many commits have been read. They can be thousands, and mostly lie on branches.
func (c *comparison) addOldRef(ref gitobject.Ref) {
	const many = 200
	if len(c.queued) < many || !strings.HasPrefix(ref.Name, "refs/tags/") {
		c.addOld(ref.ID)
	}
}

func (c *comparison) addOld(id gitobject.ID) {
	c.old[id] = true
	delete(c.made, id)
	if c.queued[id] || len(c.queued) >= maxSearched {
		return
	}
	c.queued[id] = true
	if commit, err := c.store.Commit(id); err == nil {
		heap.Push(&c.queue, node{id, commit, true})
	}
}

func (c *comparison) addNew(id gitobject.ID) {
	c.kept[id] = true
	if c.old[id] || c.made[id] != 0 {
		return
	}
	// The command can supply a missing commit later, with any ancestors.
	c.made[id] = tagMade | tagOpaque
	if len(c.made) > maxMade {
		return
	}
	if commit, err := c.store.Commit(id); err == nil {
		c.made[id] = tagMade
		c.open++
		heap.Push(&c.queue, node{id, commit, false})
	}
}

func (c *comparison) step() {
	next := heap.Pop(&c.queue).(node)
	if !next.old {
		c.open--
	}
	for _, parent := range next.Parents {
		if c.old[next.id] {
			c.addOld(parent)
		} else {
			c.addNew(parent)
		}
	}
}
