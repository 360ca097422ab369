//go:build !unix

package preview

import "io/fs"

func inodeOf(fs.FileInfo) uint64 { return 0 }
