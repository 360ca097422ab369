package boundary

import "github.com/cordon-run/cordon/internal/linux/observer"

// surveyBefore finds repositories by walking the writable directories, for a run
// in which no syscall tells the guard of them.
func (b *Boundary) surveyBefore() {
	if b.scope >= observer.Writes {
		return
	}
	b.observer.Guard.Remember(b.dirs.Listings())
	b.observer.Guard.Survey(true, b.writableOnHost()...)
	b.observer.Guard.Arm()
}

// surveyAfter finds those that such a run has made.
func (b *Boundary) surveyAfter() {
	if b.scope < observer.Writes {
		b.observer.Guard.Survey(false, b.writableOnHost()...)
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
