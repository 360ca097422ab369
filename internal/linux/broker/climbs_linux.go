package broker

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/tracer"
)

// From a directory that only the sandbox has, a path can still climb with ".." to a name of the host's, and pass
// no gate. Tracing all that works in such a directory would be slow, so only a process whose arguments do so is traced.

// followExec has the tracer stand in for a gate if the new program is given such a path.
func (b *Broker) followExec(r *request) answer {
	dir := r.PathOf(unix.AT_FDCWD)
	if paths.WithinAny(dir, b.gates) && b.climbsToHost(r, dir, r.NewArguments()) {
		return b.signals.watch(r, tracer.BehindGate)
	}
	return proceed
}

// climbsToHost reports whether an argument, or a word in one, leads from dir to a file that only the host has.
func (b *Broker) climbsToHost(r *request, dir string, args []string) bool {
	climbs := func(name string) bool {
		if !strings.Contains(name, "../") || strings.HasPrefix(name, "/") {
			return false
		}
		p := b.resolve(r, dir+"/"+name, true)
		return p != nil && p.HostOnly()
	}
	return slices.ContainsFunc(args, func(arg string) bool {
		if !strings.Contains(arg, "../") {
			return false
		}
		return climbs(arg) || slices.ContainsFunc(strings.FieldsFunc(arg, endsWord), climbs)
	})
}

// endsWord is for shell text, a script in another language, or an option's value.
func endsWord(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(";&|()<>=,:`\"'", c) }
