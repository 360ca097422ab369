//go:build !linux && !darwin && !windows

package statedir

import "io/fs"

func volumeOf(string) string { return "" }

func spaceOf(info fs.FileInfo) int64 { return info.Size() }
