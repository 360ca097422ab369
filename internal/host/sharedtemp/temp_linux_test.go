package sharedtemp

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestNamesInText(t *testing.T) {
	for text, want := range map[string][]string{
		`python3 /tmp/a.py >/tmp/out/log --in=$TMPDIR/b`:  {"a.py", "out", "b"},
		`cat "/tmp/my file" /var/tmp/x /tmpfs/y; ls /tmp`: {"my", "my file"},
		`cd /tmp && mkdir out`:                            {"mkdir", "out"},
		`FILE:/tmp/ticket`:                                {"ticket"},
	} {
		if got := namesIn(text); !slices.Equal(got, want) {
			t.Errorf("%s names %q, want %q", text, got, want)
		}
	}
}

func TestOnlyTheUsersPlainFilesAreOffered(t *testing.T) {
	h := fixture.New(t)
	h.Sh(`rm -rf ./* .[!.]*; mkdir -p own named unnamed service tmux-1; touch new old x.lock krb5cc_1 claude-ab-cwd ticket theirs
		ln theirs unnamed/theirs; ln -s new link; mkfifo pipe; chmod 644 new old; touch private; chmod 600 private`)
	socket, err := net.Listen("unix", h.Workspace+"/service/s")
	fixture.Must(t, err)
	defer socket.Close()
	offered := func(since time.Time, text string) (names []string) {
		temp := New(h.Workspace, h.Workspace+"/own", since, Claims{})
		for _, path := range temp.Offer([]string{text}, []string{"KRB5CCNAME=FILE:/tmp/ticket"}).Read {
			names = append(names, filepath.Base(path))
		}
		return slices.Sorted(slices.Values(names))
	}
	if got := offered(time.Time{}, "true"); !slices.Equal(got, []string{"new", "old"}) {
		t.Errorf("unnamed, it got %q", got)
	}
	const all = "cd /tmp; cat old private named service tmux-1 krb5cc_1 claude-ab-cwd ticket theirs link pipe"
	if got := offered(time.Now().Add(time.Hour), all); !slices.Equal(got, []string{"named", "old"}) {
		t.Errorf("by name, it got %q", got)
	}
}

func TestNothingIsExportedThatTheHostWouldLoad(t *testing.T) {
	h := fixture.New(t)
	h.Sh(`rm -rf ./* .[!.]*; echo host >taken; mkdir own; cd own; mkdir node-compile-cache report tmp.0123456789 node_modules
		touch plot.png json.py named.py .env krb5cc_1 claude-ab-cwd CLAUDE.md; echo own >taken; ln -s /etc/passwd link; mkfifo pipe`)
	temp := New(h.Workspace, h.Workspace+"/own", time.Now(), Claims{})
	temp.Offer([]string{"cd /tmp; ls report named.py node_modules CLAUDE.md claude-ab-cwd link pipe"}, nil)
	h.Sh(`test "$(ls -A | xargs)" = "named.py own plot.png report taken tmp.0123456789"; grep -q host taken`)
	h.Sh(`mkdir own/shots; touch own/shots/a.png own/node-compile-cache/code`)
	notes := strings.Join(temp.Notes(), "\n")
	if strings.Count(notes, "\n") != 1 || !strings.Contains(notes, "/own/shots") || !strings.Contains(notes, "/own/taken") {
		t.Errorf("the model is told %q", notes)
	}
	if again := temp.Notes(); len(again) > 0 {
		t.Errorf("it is told again: %q", again)
	}
	// A file that becomes a symlink loses its name on the host.
	h.Sh(`cd own; rmdir report; ln -s /etc/passwd report; ln -sf /etc/passwd plot.png; cd ..; test ! -e report -a ! -s plot.png`)
	temp.Export()
	h.Sh(`test "$(ls -A | xargs)" = "named.py own taken tmp.0123456789"`)
}

func TestOnlyWhatWasMadeForTheAgentsFileIsWritable(t *testing.T) {
	h := fixture.New(t)
	h.Sh(`rm -rf ./* .[!.]*; mkdir -p own new/sub shared; ln -s new/sub link
		touch a.sh other CLAUDE.md linked new/sub/f shared/f shared/theirs; ln linked own/second`)
	claims := ClaimsIn(h.State, "one")
	for _, file := range []string{"a.sh", "CLAUDE.md", "linked", "link/f", "new/sub/f", "shared/f", "absent", "../x"} {
		claims.Add(h.Workspace, h.Workspace+"/"+file)
	}
	expect := func(claims Claims, want ...string) {
		t.Helper()
		var got []string
		temp := New(h.Workspace, h.Workspace+"/own", time.Time{}, claims)
		for _, path := range temp.Offer([]string{"cd /tmp; rm -r a.sh other shared"}, nil).Write {
			got = append(got, filepath.Base(path))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q are writable, want %q", got, want)
		}
	}
	expect(claims, "a.sh", "new")
	expect(ClaimsIn(h.State, "two"))
	h.Sh(`rm a.sh`)
	expect(claims, "new")
	h.Sh(`touch a.sh`) // as another program might
	expect(claims, "new")
	claims.Release()
	expect(claims)
}

func TestOnlyANewNameOfMktempsOpensAPrivateFile(t *testing.T) {
	h := fixture.New(t)
	h.Sh(`rm -rf ./* .[!.]*; mkdir own; umask 077; touch token tmp.short tmp.0123456789.py tmp.inVariable mine`)
	claims := ClaimsIn(h.State, "one")
	claims.Add(h.Workspace, h.Workspace+"/mine")
	texts := []string{"cd /tmp; cat token tmp.short tmp.0123456789.py tmp.inVariable"}
	env := []string{"KUBECONFIG=/tmp/tmp.inVariable"}
	expect := func(paths []string, want string) {
		t.Helper()
		got := strings.ReplaceAll(strings.Join(slices.Sorted(slices.Values(paths)), " "), h.Workspace+"/", "")
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	earlier, later := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	expect(New(h.Workspace, h.Workspace+"/own", earlier, claims).Offer(texts, env).Read, "mine")
	claims.Mention(h.Workspace, texts[0])
	expect(New(h.Workspace, h.Workspace+"/own", earlier, ClaimsIn(h.State, "two")).Offer(texts, env).Read, "")
	expect(New(h.Workspace, h.Workspace+"/own", earlier, claims).Offer(texts, env).Read, "mine tmp.0123456789.py")
	expect(New(h.Workspace, h.Workspace+"/own", earlier, claims).Offer(nil, env).Read, "mine")
	expect(New(h.Workspace, h.Workspace+"/own", later, claims).Offer(texts, env).Read, "mine")

	// Without namespaces, an earlier command may have listed the name.
	const all = "tmp.0123456789.py tmp.inVariable tmp.short token"
	screen := NewScreen(h.Workspace, earlier, claims)
	expect(screen.Hide(nil, env).Private, all)
	expect(screen.Hide(texts, env).Private, all)
	expect(NewScreen(h.Workspace, later, claims).Hide(texts, env).Private, all)
	expect(NewScreen(h.Workspace, earlier, claims).Hide(texts, env).Private, "tmp.inVariable tmp.short token")
}

func TestASearchIsCompleteOrSaysSo(t *testing.T) {
	h := fixture.New(t)
	h.Sh(`mkdir -p d/deep d/unlisted; cd d; seq 1100 | xargs touch; (umask 077; touch deep/key); chmod 355 unlisted`)
	defer h.Sh(`chmod 755 d/unlisted`)
	want := []string{h.Workspace + "/d/deep/key"}
	if os.Geteuid() != 0 {
		want = append(want, h.Workspace+"/d/unlisted")
	}
	found := PrivateIn(h.Workspace + "/d")
	if slices.Sort(found.Private); !found.Complete || !slices.Equal(found.Private, want) {
		t.Errorf("found %+v", found)
	}
	h.Sh(`chmod 600 d/[0-9]*`)
	if PrivateIn(h.Workspace + "/d").Complete {
		t.Error("it would hide over a thousand files one by one")
	}
}

func TestANameThatAnotherProgramTookLaterIsNotTheSessions(t *testing.T) {
	h := fixture.New(t)
	screen := NewScreen(h.Workspace, time.Now(), ClaimsIn(h.State, "one"))
	screen.Making(h.Workspace + "/mine")
	screen.making[h.Workspace+"/theirs"] = time.Now().Add(-time.Minute)
	h.Sh(`rm -rf ./* .[!.]*; umask 077; touch mine theirs`)
	if got := screen.Hide(nil, nil).Private; !slices.Equal(got, []string{h.Workspace + "/theirs"}) {
		t.Errorf("%q are hidden", got)
	}
}
