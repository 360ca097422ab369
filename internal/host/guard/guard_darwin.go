package guard

import (
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Protects reports whether path is a hook or a config file of a repository in a
// writable place. Here the profile protects those, by their names.
func Protects(rules *access.Rules, path string) bool {
	for dir := path; gitrepo.Obeys(dir); dir = paths.Parent(dir) {
		if rules.Opened(dir) {
			return false
		}
	}
	return gitrepo.Obeys(path) && rules.At(path).WritesHost()
}
