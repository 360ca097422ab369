//go:build !unix

package filetree

import "io/fs"

func ownerOf(fs.FileInfo) Owner { return Owner{} }

func hasOneName(fs.FileInfo) bool { return false }

func hasHoles(fs.FileInfo) bool { return false }
