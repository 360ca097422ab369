//go:build !linux

package preview

import (
	"context"
	"io/fs"
)

const syncsAll = false

func syncAll(string) error { return nil }

func holdsUpper(string) bool { return false }

func isWhiteout(fs.FileInfo) bool { return false }

func isOpaque(folder) (bool, error) { return false, nil }

func (*baseline) survey(context.Context, []string) {}
