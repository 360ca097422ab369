package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// largeTempDir is the second standard temp directory.
const largeTempDir = "/var/tmp"

// openUnnamedTemp answers an O_TMPFILE in /var/tmp with a file from the command's /tmp, where it could have made one.
//
// A file with a name stays a denial. Nothing tells mkstemp's choice from the command's, and other programs
// act on names there that look random, as dnf does on its caches.
func (w *writes) openUnnamedTemp(r *request, p *place) (outcome answer, handled bool) {
	if !r.how.Has(unix.O_TMPFILE) || !isClosedLargeTemp(p) {
		return proceed, false
	}
	if !w.rules().At(access.TempDir).Write || predictOpen(p, r.how) != nil {
		return proceed, false
	}
	dir, err := w.view.Open(access.TempDir, unix.O_DIRECTORY)
	if err != nil {
		return proceed, false
	}
	defer unix.Close(dir)
	if !r.mayActFor() {
		return proceed, false
	}
	return openAt(r, dir, ".", true), true
}

// isClosedLargeTemp is false if the policy has a rule of its own for the directory.
func isClosedLargeTemp(p *place) bool {
	return p.Path == largeTempDir && p.Seen() && p.Rule == cordon.RuleOutside
}
