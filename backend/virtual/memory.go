package virtual

import (
	"cmp"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

const (
	// maxMemory stands in for a higher limit, as the memory is this process's own.
	maxMemory   = 2 << 30
	maxVariable = 256 << 20
	// leastSlack is the least that the heap may grow by for reasons that nothing counts.
	leastSlack = 1 << 30
)

// counted is what all runs in this process hold.
var counted atomic.Int64

// memory counts what a run's Python and its files hold.
type memory struct {
	limit, slack int64
	exceeded     func()

	mu         sync.Mutex
	held, most int64
	closed     bool
}

func (m *memory) init(limit int64, exceeded func()) {
	m.limit, m.slack, m.exceeded = min(cmp.Or(limit, maxMemory), maxMemory), max(limit/4, leastSlack), exceeded
}

func (m *memory) reserve(bytes int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return bytes <= 0
	}
	if m.held+bytes > m.limit {
		m.exceeded()
		return false
	}
	bytes = max(bytes, -m.held) // the names that the host gave were never counted
	m.held, m.most = m.held+bytes, max(m.most, m.held+bytes)
	counted.Add(bytes)
	return true
}

func (m *memory) peak() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.most
}

func (m *memory) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	counted.Add(-m.held)
	m.held, m.closed = 0, true
}

// watchHeap returns a check against a runaway, such as an array that keeps doubling.
// Go cannot say whose the heap is, so this is a last resort that may end other runs too.
func (m *memory) watchHeap() (check func()) {
	live := func() int64 {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	least, known := live(), int64(0)
	return func() {
		now := live()
		// What is counted is there twice while it grows.
		if least, known = min(least, now), max(known, counted.Load()); now-least > m.slack+3*known {
			m.exceeded()
		}
	}
}
