//go:build !linux

package statedir

// startCollector works in this process, and one that exits first leaves the rest to the next.
func startCollector(state string, limit int64) { go collect(state, limit) }

func outdatedOverlays(string) []string { return nil }
