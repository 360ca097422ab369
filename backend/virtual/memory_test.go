package virtual

import "testing"

func TestRunsShareOnePoolForTheirFiles(t *testing.T) {
	shared, ended := &pool{size: 4 * ownFiles}, 0
	start := func() *memory { return &memory{limit: maxMemory, pool: shared, exceeded: func() { ended++ }} }
	hog, small, large := start(), start(), start()
	if !hog.reserveFiles(shared.size) || !small.reserveFiles(ownFiles) || ended != 0 {
		t.Fatal("a run was ended within the pool or its own share")
	}
	if large.reserveFiles(ownFiles+1) || hog.reserveFiles(1) || ended != 2 {
		t.Fatal("a run grew beyond a full pool")
	}
	hog.close()
	if !start().reserveFiles(3 * ownFiles) {
		t.Error("a closed run's files are still counted")
	}
}
