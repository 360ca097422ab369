// Package patch forwards to package preview, which writes changes as text.
//
// TODO(lead): call preview.IsGitObject, preview.OneLine and preview.Unified from internal/front, and delete this.
package patch

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/preview"
)

// IsGitObject is [preview.IsGitObject].
func IsGitObject(c cordon.Change) bool { return preview.IsGitObject(c) }

// Summary is [preview.OneLine].
func Summary(c cordon.Change) string { return preview.OneLine(c) }

// Unified is [preview.Unified].
func Unified(c cordon.Change) string { return preview.Unified(c) }
