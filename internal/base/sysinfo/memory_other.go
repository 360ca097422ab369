//go:build !linux && !windows

package sysinfo

func memory() int64 { return 0 }
