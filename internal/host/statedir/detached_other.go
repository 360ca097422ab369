//go:build !linux

package statedir

// startCollector works in this process, and one that exits first leaves the rest to the next.
func startCollector(state string, limit int64) { go collect(state, limit) }

func startEvictor(dir string) { EvictSaved(dir) }

func outdatedOverlays(string) []string { return nil }
