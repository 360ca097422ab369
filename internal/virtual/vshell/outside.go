package vshell

import (
	"context"
	"io/fs"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// These commands look before they write. Outside the workspace they would find
// nothing and give up, with no denial to say why, and rm -f would even succeed.
var (
	makers = []string{
		"cp", "gunzip", "gzip", "install", "ln", "mkdir", "mktemp", "mv", "sort", "tee", "touch", "truncate", "uniq",
	}
	removers = []string{"rm", "rmdir", "unlink"}
)

func (f files) stat(ctx context.Context, name string, follow bool) (fs.FileInfo, error) {
	view := f.view(ctx)
	if f.onTheWayOut(ctx, name) {
		name = "/"
	} else if slices.Contains(removers, view.Program) && f.Outside(name) {
		return nil, view.Remove(name)
	}
	info, err := view.Stat(name, follow)
	if err != nil {
		return nil, err
	}
	return info, nil
}

// onTheWayOut reports whether name is outside the tree, and would be a folder that holds an operand of a maker.
func (f files) onTheWayOut(ctx context.Context, name string) bool {
	c := callerOf(ctx)
	if c.inv == nil || !slices.Contains(makers, c.view.Program) || !f.Outside(name) {
		return false
	}
	return slices.ContainsFunc(c.inv.Args, func(arg string) bool {
		operand := c.inv.FS.Resolve(arg)
		if operand == name {
			return strings.HasSuffix(arg, "/") && c.view.Program != "mkdir"
		}
		return paths.Within(operand, name)
	})
}
