package homescan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/policy/mask"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// put MODE PATH makes a file, and the directories above it with the usual mode.
const put = `cd; umask 022; put() { mkdir -p "$(dirname "$2")"; echo x >"$2"; chmod $1 "$2"; }; `

func scan(home *fixture.Home, needed ...string) string {
	s := Scan{Hidden: func(path string) bool { return path == home.Dir+"/.ssh" }}
	for _, path := range needed {
		s.Needed = append(s.Needed, home.Dir+"/"+path)
	}
	s.Home(home.Dir)
	var found []string
	for _, f := range s.Found {
		kind := map[Kind]string{Private: "private", Secret: "secret", Mixed: string(f.Format)}[f.Kind]
		if name := strings.TrimPrefix(f.Path, home.Dir+"/"); name != ".gitconfig" {
			found = append(found, kind+":"+name)
		}
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func TestWhatIsFound(t *testing.T) {
	for name, c := range map[string]struct{ setup, needed, want string }{
		"a private file":          {setup: "put 600 .config/a/b/c/f; put 640 .config/a/g", want: "private:.config/a/b/c/f"},
		"a private directory":     {setup: "put 644 .a/f; chmod 700 .a", want: "private:.a"},
		"a shared one":            {setup: "put 644 .local/share/a/f; put 600 .local/state/f; chmod 700 .local{,/*}", want: "private:.local/state/f"},
		"no dot entry":            {setup: "put 600 a/f; chmod 700 a"},
		"an empty file":           {setup: "mkdir .a; touch .a/lock; chmod 600 .a/lock; mkfifo -m 600 .a/pipe"},
		"a harmless one":          {setup: "put 600 .rustup/f; put 600 .a/lib/f; chmod 700 .rustup"},
		"a secret in that":        {setup: "put 644 .hex/hex.config; put 644 .m2/settings.xml", want: "secret:.hex/hex.config xml:.m2/settings.xml"},
		"a secret in a private":   {setup: "put 644 .mc/config.json; chmod 700 .mc", want: "private:.mc secret:.mc/config.json"},
		"histories":               {setup: "put 644 .new_history; put 644 .a/repl-history", want: "secret:.a/repl-history secret:.new_history"},
		"env files":               {setup: "put 644 .env.local; put 644 .env.example; put 644 .envy; put 644 .env/f", want: "secret:.env.local"},
		"beside what is harmless": {setup: "put 644 .claude/skills/f; put 644 .claude/f; chmod 700 .claude", want: "private:.claude/f"},
		"beside what is needed":   {setup: "put 600 .a/ws/f; put 644 .a/f; chmod 700 .a", needed: ".a/ws", want: "private:.a/f"},
		"links":                   {setup: "put 600 real/f; ln -s real .a; ln -s .b .b; ln -s . .c; ln -s / .d; ln -s .. real/up", want: "private:real/f"},
		"a linked shared one":     {setup: "put 600 real/a/f; chmod 700 real; ln -s real .config", want: "private:real/a/f"},
		"after many others":       {setup: "put 600 .a/z/f; touch .a/{1..300}", want: "private:.a/z/f"},
	} {
		t.Run(name, func(t *testing.T) {
			home := fixture.New(t)
			home.Sh(put + c.setup)
			if got := scan(home, strings.Fields(c.needed)...); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestSecretsAmongHarmlessSettingsAreFound(t *testing.T) {
	for path, kind := range map[string]string{
		".config/fish/conf.d/secrets.fish": "secret", ".config/fish/conf.d/a.fish": "shell", ".bashrc.d/work": "shell",
		".bash_aliases": "shell", ".config/zsh/.zshrc": "shell", ".dotfiles/.env": "secret", ".envrc": "secret",
		".ipython/profile_a/history.sqlite": "secret", ".config/a/history": "secret", ".zsh_history.bak": "secret",
		".codex/shell_snapshots": "secret", ".config/npm/npmrc": "ini", ".conda/.condarc": "yaml",
	} {
		home := fixture.New(t)
		home.Sh(put + "put 644 " + path)
		if got := scan(home); got != kind+":"+path {
			t.Errorf("%s: got %q, want %s", path, got, kind)
		}
	}
}

func TestManyPrivateFilesAreHiddenAsTheirDirectory(t *testing.T) {
	home := fixture.New(t)
	home.Sh(put + fmt.Sprintf("put 600 .a/s/0; for i in $(seq %d); do echo x >.a/s/$i; done; chmod 600 .a/s/*", 2*maxEntries))
	if got := scan(home); !strings.HasPrefix(got, "private:.a/s ") {
		t.Errorf("got %.80q", got)
	}
}

func TestEnvFilesBeside(t *testing.T) {
	home := fixture.New(t)
	home.Sh(put + `for f in ws/.env out/{.env,.envrc,.envrc.example,.env.test.local,.env.sample,.env.local.example,sub/.env} py/.env/f; do put 644 $f; done
		mkfifo pipe`)
	got, _ := Beside(home.Workspace, nil)
	slices.Sort(got)
	if want := []string{home.Out + "/.env", home.Out + "/.env.test.local", home.Out + "/.envrc"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTheListIsWellFormed(t *testing.T) {
	seen := map[string]bool{}
	for line := range strings.Lines(placesFile) {
		line = strings.TrimRight(line, "\r\n")
		heading, isHeading := strings.CutPrefix(strings.TrimSuffix(line, "]"), "[")
		format, isFormat := (&place{heading: heading}).format()
		_, err := mask.Apply(format, nil)
		switch {
		case line == "" || line[0] == '#':
		case isHeading && isFormat && err != nil:
			t.Errorf("%s: %v", line, err)
		case seen[line], strings.TrimSpace(line) != line, strings.Contains(line, "*/"), strings.Count(line, "*") > 1:
			t.Errorf("%q is a repeat, or not a path with at most one * in its last name", line)
		}
		seen[line] = true
	}
}
