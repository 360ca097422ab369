package skilltree

import (
	"strings"
	"testing"
)

func TestWhatIsNoPartOfTheSkillIsLeftOutWithAWord(t *testing.T) {
	clean := scanned(t, folder(t, sample)).Digest()
	for script, why := range map[string]string{
		"touch ../out; ln -s ../out x":                   "leaves",
		"ln -s .. x":                                     "leaves",
		"ln -s ../none x":                                "leaves",
		`mkdir "$PWD-2"; ln -s "$PWD-2" x`:               "leaves",
		"mkdir .git; ln -s ../.. .git/y; ln -s .git/y x": "leaves",
		"mkfifo x": "not a regular file",
	} {
		tree := scanned(t, folder(t, sample+script))
		if len(tree.LeftOut) != 1 || !strings.HasPrefix(tree.LeftOut[0], "x is ") || !strings.Contains(tree.LeftOut[0], why) || tree.Digest() != clean {
			t.Errorf("%s: got %q and %v", script, tree.LeftOut, tree.Entries)
		}
	}
}

func TestEachLimitIsExact(t *testing.T) {
	deepest := strings.Repeat("d/", MaxDepth)
	for _, c := range [][3]string{ // at the limit, one more, the reason
		{"seq 10000 | xargs touch", "ln -s 1 link", "10,000 files"},
		{"seq 10000 | xargs mkdir", "mkdir 1/more", "10,000 folders"},
		{"mkdir .git; truncate -s 64M a b .git/pack", "echo >c", "128 MiB"},
		{"mkdir d; truncate -s 1M skill.md; truncate -s 2M d/SKILL.md", "echo >>skill.md", "1 MiB"},
		{"mkdir -p " + deepest + "; touch " + deepest + "f", "mkdir " + deepest + "d", "16 folders deep"},
	} {
		dir := folder(t, c[0])
		scanned(t, dir)
		sh(t, dir, c[1])
		if _, err := Scan(dir); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s; %s: got %v", c[0], c[1], err)
		}
	}
}
