package virtual_test

import (
	"fmt"
	"testing"

	"github.com/cordon-run/cordon/backend/virtual"
)

func BenchmarkShell(b *testing.B) {
	r := newRig(b, virtual.Options{})
	for b.Loop() {
		r.prints("cat a.txt | wc -l", "1\n")
	}
}

func BenchmarkPython(b *testing.B) {
	for _, reuse := range []bool{true, false} {
		b.Run(fmt.Sprint("reuse=", reuse), func(b *testing.B) {
			r := pythonRig(b)
			r.use(virtual.Options{Reuse: reuse})
			r.prints("python3 -c pass", "")
			for b.Loop() {
				r.prints("python3 -c 'print(1)'", "1\n")
			}
		})
	}
}
