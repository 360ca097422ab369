package virtual

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	// maxMemory stands in for a higher limit, as a run's files are in this process's own memory.
	maxMemory   = 2 << 30
	maxVariable = 256 << 20
	// ownFiles is what a run's files can have however much other runs hold.
	ownFiles = 16 << 20
)

// A pool bounds the files of runs that share a process.
type pool struct {
	size int64
	held atomic.Int64
}

var filePool = sync.OnceValue(func() *pool {
	usual := access.WithDefaults(cordon.Limits{}).Memory
	return &pool{size: min(cmp.Or(usual/2, maxMemory), maxMemory)}
})

// memory holds a run to its limit. Files and Python ask before they grow. The shell cannot, so its process is measured.
type memory struct {
	limit    int64
	pool     *pool
	exceeded func()

	mu            sync.Mutex
	files, python int64
	// pythonPeak stays in the process for a while after Python has ended.
	pythonPeak, most int64
	loading, closed  bool
}

func newMemory(limit int64, exceeded func()) *memory {
	return &memory{limit: min(cmp.Or(limit, maxMemory), maxMemory), pool: filePool(), exceeded: exceeded}
}

func (m *memory) reserveFiles(bytes int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return bytes <= 0
	}
	bytes = max(bytes, -m.files) // the names that the host gave were never counted
	poolFull := m.pool.held.Add(bytes) > m.pool.size && m.files+bytes > ownFiles
	if bytes > 0 && (poolFull || m.files+m.python+bytes > m.limit) {
		m.pool.held.Add(-bytes)
		m.exceeded()
		return false
	}
	m.files += bytes
	m.most = max(m.most, m.files+m.python)
	return true
}

func (m *memory) reservePython(bytes int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files+m.python+bytes > m.limit {
		m.exceeded()
		return false
	}
	m.python += bytes
	m.pythonPeak, m.most = max(m.pythonPeak, m.python), max(m.most, m.files+m.python)
	return true
}

func (m *memory) setLoading(loading bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loading = loading
}

func (m *memory) isLoading() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.loading
}

// check ends the run if its interpreter's process holds too much.
func (m *memory) check(process int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Python's memory is there twice while it grows.
	allowed := m.limit - m.files + interpreterMemory + m.pythonPeak
	if m.loading {
		allowed += compilerMemory
	}
	m.most = max(m.most, m.files+process)
	if process > allowed {
		m.exceeded()
	}
}

func (m *memory) peak() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.most
}

func (m *memory) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pool.held.Add(-m.files)
	m.files, m.closed = 0, true
}
