//go:build !linux && !darwin

package preview

import (
	"io/fs"
	"os"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

func changedAt(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }

func clone(*os.File, filetree.Directory, string) bool { return false }
