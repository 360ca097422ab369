package boundary

import (
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// surveyBefore finds repositories by walking the writable directories, for a run
// in which no syscall tells the guard of them.
func (b *Boundary) surveyBefore() {
	if b.scope >= notify.Writes {
		return
	}
	b.guard.Remember(b.dirs.Listings())
	b.guard.Survey(true, b.writableOnHost()...)
	b.guard.Arm()
}

// surveyAfter finds those that such a run has made.
func (b *Boundary) surveyAfter() {
	if b.scope < notify.Writes {
		b.guard.Survey(false, b.writableOnHost()...)
	}
}

func (b *Boundary) writableOnHost() (list []string) {
	for _, node := range b.rules.Nodes {
		if node.WritesHost() {
			list = append(list, node.Path)
		}
	}
	return list
}
