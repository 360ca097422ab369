//go:build !linux

package preview

import (
	"context"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

func holdsUpper(string) bool { return false }

func isOpaque(filetree.Directory) (bool, error) { return false, nil }

func (*baseline) survey(context.Context, []string) {}
