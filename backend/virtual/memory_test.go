package virtual

import (
	"runtime"
	"testing"
)

func TestAHeapThatGrowsUncountedEndsTheRun(t *testing.T) {
	ended := false
	m := &memory{slack: 16 << 20, exceeded: func() { ended = true }}
	runtime.GC()
	check := m.watchHeap()
	if check(); ended {
		t.Fatal("it ended with no growth")
	}
	hog := make([]byte, 128<<20)
	runtime.GC()
	if check(); !ended {
		t.Error("it went on")
	}
	runtime.KeepAlive(hog)
}
