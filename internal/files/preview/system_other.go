//go:build !linux && !darwin

package preview

import (
	"io/fs"
	"os"
)

func changedAt(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }

func clone(*os.File, folder, string) bool { return false }
