package skill

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/store"
)

func matter(name string, more ...string) string {
	return "---\nname: " + name + "\ndescription: Does a thing.\n" + strings.Join(append(more, "---\nSteps.\n"), "\n")
}

// write makes a valid skill in each folder.
func write(home *fixture.Home, dirs ...string) {
	for _, dir := range dirs {
		home.Write(dir+"/SKILL.md", matter(dir[strings.LastIndexByte(dir, '/')+1:]))
	}
}

func discover(t *testing.T, sources Sources) *Set {
	t.Helper()
	set, err := Discover(t.Context(), sources)
	fixture.Must(t, err)
	return set
}

func open(t *testing.T, home *fixture.Home, tenant string) *store.Store {
	t.Helper()
	s := store.New(home.State, store.Options{Tenant: tenant})
	t.Cleanup(func() { fixture.Must(t, s.Close()) })
	return s
}

func names(set *Set) string {
	var all []string
	for _, s := range set.Skills {
		all = append(all, s.Name)
	}
	return strings.Join(all, " ")
}

func warned(set *Set, path, words string) bool {
	return slices.ContainsFunc(set.Warnings, func(w Warning) bool { return strings.Contains(w.Path, path) && strings.Contains(w.Message, words) })
}

func refused(err error, at cordon.Gate, words string) bool {
	refusal, ok := errors.AsType[*cordon.Refusal](err)
	return ok && refusal.Gate == at && strings.Contains(err.Error(), words)
}

func TestTheEarlierSourceWinsAClashWithAWarning(t *testing.T) {
	home := fixture.New(t).Repo()
	places := []struct {
		dir    string
		source Source
	}{
		{"$WS/sub/.agents/skills/x", FromWorkspace}, {"$WS/sub/.claude/skills/x", FromWorkspace}, {"$WS/.agents/skills/x", FromWorkspace},
		{"$OUT/x", FromDirs}, {"$HOME/.agents/skills/x", FromHome}, {"$HOME/.claude/skills/x", FromHome}, {"", FromStore},
	}
	for _, p := range places[:len(places)-1] {
		write(home, p.dir)
	}
	sources := Sources{Workspace: home.Workspace + "/sub", Home: home.Dir, Dirs: []string{home.Out}, Store: open(t, home, "")}
	_, err := Put(t.Context(), sources.Store, home.Out+"/x", "ann")
	fixture.Must(t, err)
	if set := discover(t, Sources{}); names(set) != "" {
		t.Errorf("with no source: %+v", set)
	}
	for i, p := range places {
		set, losers := discover(t, sources), len(places)-1-i
		if names(set) != "x" || set.Skills[0].Dir != home.Expand(p.dir) || set.Skills[0].Source != p.source || len(set.Skills[0].Shadows) != losers || len(set.Warnings) != losers {
			t.Fatalf("want %s, got %+v", p.dir, set)
		}
		if p.dir != "" {
			home.Sh("rm -r " + p.dir)
		}
	}
}

func TestTheSearchFollowsLinksAndEnds(t *testing.T) {
	home := fixture.New(t)
	const top = "$WS/.agents/skills/"
	write(home, top+"plain", top+"plain/inner", top+".system/dotted", "$OUT/linked", top+".git/in-git", top+"node_modules/in-modules",
		top+strings.Repeat("d/", 15)+"deep", top+strings.Repeat("d/", 16)+"too-deep")
	home.Sh("cd " + top + `; ln -s $OUT/linked; ln -s plain again; ln -s gone dangling; ln -s loop loop; ln -s .. up
		mkdir pipe borrowed $WS/.claude; mkfifo pipe/SKILL.md; ln -s $OUT/linked/SKILL.md borrowed; ln -s $PWD $WS/.claude/skills`)
	set := discover(t, Sources{Workspace: home.Workspace})
	if names(set) != "deep dotted inner linked plain" || set.Skills[3].Dir != home.Out+"/linked" {
		t.Errorf("got %+v", set.Skills)
	}
	want := map[string]string{
		"dangling": "leads nowhere", "loop": "leads nowhere", "/up": "around it", "too-deep": "16 folders deep",
		"pipe": "not a regular file", "borrowed": "leaves the skill",
	}
	for path, words := range want {
		// A skill that is reached twice is no clash.
		if !warned(set, path, words) || len(set.Warnings) != len(want) {
			t.Errorf("%s: %+v", path, set.Warnings)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Discover(ended, Sources{Workspace: home.Workspace}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLoadingIsLenientAndNeverSilentAndCheckIsStrict(t *testing.T) {
	described := func(text string) string { return "---\nname: x\ndescription: " + text + "\n---\n" }
	padded := func(size int) string { return matter("x") + strings.Repeat(".", size-len(matter("x"))) }
	for label, c := range map[string]struct {
		file, text, name string
		warns, valid     bool
	}{
		"clean":             {"SKILL.md", matter("x"), "x", false, true},
		"BOM":               {"SKILL.md", "\ufeff" + matter("x"), "x", true, true},
		"CRLF":              {"SKILL.md", strings.ReplaceAll(matter("x"), "\n", "\r\n"), "x", true, true},
		"letter case":       {"skill.md", matter("x"), "x", true, true},
		"colon":             {"SKILL.md", described("Use when: asked"), "x", true, false},
		"another name":      {"SKILL.md", matter("y"), "y", true, false},
		"a path as name":    {"SKILL.md", matter("../y"), "x", true, false},
		"unknown key":       {"SKILL.md", matter("x", "version: 2"), "x", false, false},
		"1,024 characters":  {"SKILL.md", described(strings.Repeat("é", 1024)), "x", false, true},
		"1,025 characters":  {"SKILL.md", described(strings.Repeat("e", 1025)), "x", false, false},
		"long front matter": {"SKILL.md", matter("x", "metadata:", "  a: "+strings.Repeat("a", 2*headSize)), "x", false, true},
		"1 MiB":             {"SKILL.md", padded(1 << 20), "x", false, true},
		"over 1 MiB":        {"SKILL.md", padded(1<<20 + 1), "", true, false},
		"empty":             {"SKILL.md", "", "", true, false},
		"never closed":      {"SKILL.md", "---\nname: x\n", "", true, false},
	} {
		home := fixture.New(t)
		home.Write("$OUT/x/"+c.file, c.text)
		if set := discover(t, Sources{Dirs: []string{home.Out}}); names(set) != c.name || warned(set, "/x/"+c.file, "") != c.warns {
			t.Errorf("%s: loaded %q with %+v", label, names(set), set.Warnings)
		}
		if report := Check(home.Out + "/x"); report.OK != c.valid || (len(report.Errors) == 0) != c.valid || c.valid && c.warns != (len(report.Notes) > 0) {
			t.Errorf("%s: checked as %+v", label, report)
		}
	}
}

func TestFrontMatterInDoubtAllowsNoTools(t *testing.T) {
	home := fixture.New(t)
	fields := []string{"license: MIT", "compatibility: any", "allowed-tools: Read Bash(git:*)", "metadata:", "  since: 2024-01-02"}
	home.Write("$OUT/a/SKILL.md", matter("a", fields...))
	home.Write("$OUT/b/SKILL.md", matter("b", append(fields, "allowed-tools: Bash")...))
	set := discover(t, Sources{Dirs: []string{home.Out}})
	want := Skill{
		Name: "a", Description: "Does a thing.", License: "MIT", Compatibility: "any", AllowedTools: []string{"Read", "Bash(git:*)"},
		Metadata: map[string]string{"since": "2024-01-02"}, Source: FromDirs, Dir: home.Out + "/a",
	}
	if names(set) != "a b" || !reflect.DeepEqual(set.Skills[0], want) || len(set.Skills[1].AllowedTools) > 0 || !warned(set, "/b/", "") {
		t.Errorf("got %+v", set)
	}
}

func TestCheckReadsTheWholeFolder(t *testing.T) {
	home := fixture.New(t)
	write(home, "$OUT/x", "$OUT/slip")
	home.Sh(`cd $OUT; ln -s ~/.ssh/id x/key; echo 'tools.run_command = "safe"' >x/cordon.toml; echo 'mdoe = "read-only"' >slip/cordon.toml`)
	if report := Check(home.Out + "/x/SKILL.md"); !report.OK || report.Name != "x" || report.Dir != home.Out+"/x" || len(report.Notes) != 2 {
		t.Errorf("got %+v", report)
	}
	for dir, words := range map[string]string{"/slip": "mdoe", "": "no SKILL.md", "/none": "no such file"} {
		if report := Check(home.Out + dir); report.OK || !strings.Contains(strings.Join(report.Errors, ""), words) {
			t.Errorf("%q: %+v", dir, report)
		}
	}
}

func TestAWrongNameIsAnsweredWithTheValidOnes(t *testing.T) {
	home := fixture.New(t)
	write(home, "$OUT/pdf", "$OUT/a/twin", "$OUT/b/Twin", "$OUT/a/Broken")
	home.Write("$OUT/folder/SKILL.md", matter("own"))
	home.Write("$OUT/b/broken/SKILL.md", "")
	set := discover(t, Sources{Dirs: []string{home.Out}})
	for typed, want := range map[string]string{"pdf": "pdf", "PDF": "pdf", "folder": "own", "Twin": "Twin", "TWIN": "", "broken": "", "pfd": "", "": "", "../pdf": ""} {
		if s, err := set.Find(typed); s.Name != want || want == "" && (!refused(err, cordon.GateArguments, "pdf") || !strings.Contains(err.Error(), "own")) {
			t.Errorf("%q: got %q and %v", typed, s.Name, err)
		}
	}
}
