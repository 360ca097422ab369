//go:build !linux && !darwin

package guard

import "github.com/cordon-run/cordon/internal/policy/access"

// Protects is false on a system where no command runs.
func Protects(*access.Rules, string) bool { return false }
