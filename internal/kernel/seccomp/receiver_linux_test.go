package seccomp

import "testing"

func TestOneBusyThreadIsToldFromTwo(t *testing.T) {
	for threads, want := range map[int32]bool{1: false, 2: true} {
		var turns turns
		for call := range int32(100) {
			turns.note(1 + call%threads)
		}
		if turns.areShared() != want {
			t.Errorf("%d threads: shared is %v", threads, !want)
		}
	}
}
