package preview_test

import (
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// patch previews a script, and puts its diff in ~/patch.
func (r *rig) patch(script string) (summary string) {
	r.Helper()
	changes, err := r.Diff(r.Context(), r.preview(script))
	fixture.Must(r, err)
	var text, lines strings.Builder
	for _, c := range changes {
		text.WriteString(preview.Unified(c))
		lines.WriteString(preview.OneLine(c) + "\n")
	}
	r.Write("$HOME/patch", text.String())
	return lines.String()
}

func TestGitAppliesTheDiff(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh(`umask 22; seq 30 >long; echo m >mode; echo r >'old name'; echo g >gone; : >empty; ln -s a.txt link; ln -s x moved; echo t >type; ln -s t back
		printf 'no end' >end; mkdir dir; echo in >dir/in; echo f >file`)
	const script = `umask 22; sed -i '2d;25s/$/\r/' long; chmod +x mode; mv 'old name' 'new "name"'; rm gone empty; : >blank; ln -sf long link; mv moved there
		rm type back file; ln -s y type; echo b >back; echo >>end; rm -r dir; echo d >dir; mkdir file hollow; echo i >file/i
		for name in $'x\n+++ a.txt' $'\xff\e[2J' 'é\' $'t\tab' '-- '; do echo '--- @@' >"./$name"; done`
	r.Sh("cp -a . ~/want; cd ~/want; " + script + "; rmdir hollow")
	summary := r.patch(script)
	r.check(strings.Contains(summary, "added   hollow/\n") && strings.Contains(summary, "renamed moved -> there") && !strings.ContainsAny(summary, "\x1b\t"), summary)
	r.Sh("umask 22; git apply ~/patch")
	r.is(tree(r.Dir + "/want"))
}

func TestGitStopsAtWhatTheDiffLeavesOut(t *testing.T) {
	r := newRig(t, overlay)
	for script, words := range map[string]string{
		`printf '\0\1' >new`: "Binary files /dev/null (0 bytes) and b/new (2 bytes) differ",
		"seq 200000 >new":    "b/new (1288895 bytes), too large to show, differ",
	} {
		r.patch(script)
		text := r.Sh("cat ~/patch; if git apply ~/patch; then exit 1; fi")
		r.check(strings.Contains(text, words), text)
	}
}

func TestTheDiffHidesNothing(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("ln -s $(echo text | sha256sum | cut -c-64) link")
	summary := r.patch("umask 22; rm link; echo text >link; mkdir usual; mkdir -m 777 open; touch usual/f open/f")
	text := r.Sh("cat ~/patch")
	r.check(strings.Contains(text, "\n+text\n"), text)
	r.check(strings.Contains(summary, "added   open/ (mode 0777)\n") && !strings.Contains(summary, "usual/\n"), summary)
}
