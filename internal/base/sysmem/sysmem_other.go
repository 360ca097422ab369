//go:build !linux && !windows

package sysmem

func total() int64 { return 0 }
