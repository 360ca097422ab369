//go:build !unix

package preview

import "io/fs"

func ownerOf(fs.FileInfo) []int { return nil }

func hasOneName(fs.FileInfo) bool { return false }

func inodeOf(fs.FileInfo) uint64 { return 0 }

func hasHoles(fs.FileInfo) bool { return false }
