package local

import "testing"

func TestASearchBeyondTheWorkspaceReportsAHiddenFile(t *testing.T) {
	r := newRig(t)
	r.Write("$OUT/.env", "KEY=FAKEKEY")
	r.Write("$OUT/lib.py", "KEY")
	for _, script := range []string{"grep -r KEY ../out", `tar cf /tmp/t "$HOME"/out`, "/bin/grep -r KEY " + r.Out} {
		r.denied(script, "read $OUT/.env")
	}
	r.works("grep -r --include='*.py' KEY ../out")
}
