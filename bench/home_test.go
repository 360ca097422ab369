package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// liveIn fills a home directory as some years on a Linux desktop do, and returns one of its 25 projects.
func liveIn(b *testing.B, home string) (workspace string) {
	b.Helper()
	// Each word is a file, or with a slash and a number a directory of so many files.
	fill := func(parent string, mode os.FileMode, words string) {
		for word := range strings.FieldsSeq(words) {
			path, count := filepath.Join(home, parent, word), 0
			_, err := fmt.Sscanf(filepath.Base(word), "%d", &count)
			fixture.Must(b, os.MkdirAll(filepath.Dir(path), 0o755))
			if err != nil {
				fixture.Must(b, os.WriteFile(path, []byte(strings.Repeat("\n", 200)), mode&0o666))
				continue
			}
			for i := range count {
				fixture.Must(b, os.WriteFile(fmt.Sprint(path, "-", i), []byte("x"), 0o644))
			}
			fixture.Must(b, os.Chmod(filepath.Dir(path), mode))
		}
	}
	fill("", 0o755, `.bash_logout .profile .zshrc .vimrc .tmux.conf .wget-hsts .sudo_as_admin_successful .selected_editor .xsession-errors
		.face .zcompdump .cargo/registry/200 .rustup/toolchains/200 .nvm/versions/200 .npm/_cacache/200 .pyenv/versions/200 .m2/repository/200
		.gradle/caches/200 .vscode/extensions/200 .oh-my-zsh/60 .vim/20 .java/3 .android/cache/8 .ipython/profile_default/4 .jupyter/2 .keras/1
		.terraform.d/2 .steam/6 .thumbnails/normal/40 .claude/projects/a/50 .claude/todos/50 .claude/statsig/4 .codex/sessions/50 .aws/2 .kube/1
		Documents/100 Downloads/200 Pictures/100 Desktop/5 Music/1 Videos/1 go/pkg/mod/100 notes.txt`)
	fill("", 0o700, `.bash_history .zsh_history .python_history .node_repl_history .psql_history .lesshst .viminfo .Xauthority .ICEauthority .netrc
		.claude.json .claude/.credentials.json .claude/history.jsonl .codex/auth.json .docker/config.json .ssh/6 .gnupg/6 .pki/1 .mozilla/5 .dbus/1`)
	fill(".config", 0o755, `git/ignore nvim/lua/30 fish/4 go/telemetry/9 autostart/3 gtk-3.0/2 gtk-4.0/1 dconf/1 htop/1 gh/2 gcloud/9 vlc/2 mpv/2
		nautilus/1 menus/1 systemd/user/3 procps/1 lazygit/1 k9s/3 btop/themes/2 obs-studio/basic/5 GIMP/2.10/30 JetBrains/GoLand/options/40 inkscape/8
		libreoffice/4x/user/12 mimeapps.list monitors.xml user-dirs.dirs user-dirs.locale QtProject.conf starship.toml`)
	fill(".config", 0o700, `Code/User/20 Code/30 google-chrome/30 Slack/20 discord/20 obsidian/20 pulse/5 ibus/1 enchant/2 goa-1.0/1 evolution/2
		configstore/3 stripe/config.toml acmectl/login.json`)
	fill(".local/share", 0o755, `applications/12 icons/hicolor/20 fonts/20 mime/20 nvim/lazy/100 pnpm/store/100 uv/tools/50 flatpak/db/3 sounds/1
		nautilus/scripts/1 gnome-settings-daemon/1 icc/2 zoxide/1 direnv/allow/6 xorg/2 vlc/1 Steam/steamapps/30 session_migration-ubuntu`)
	fill(".local/share", 0o700, `keyrings/2 Trash/files/50 Trash/1 gvfs-metadata/8 gnome-shell/2 evolution/3 recently-used.xbel`)
	fill(".local", 0o755, `bin/20 lib/python3/50 state/wireplumber/3 state/nvim/shada/1 state/gh/1`)
	fill(".cache", 0o755, `pip/100 go-build/200 uv/100 yarn/50 fontconfig/40 mesa_shader_cache/100 gstreamer-1.0/1 ms-playwright/4 tracker3/files/9
		ibus/2 gnome-software/icons/30 typescript/2 node-gyp/3 motd.legal-displayed`)
	fill(".cache", 0o700, `google-chrome/9 mozilla/9 thumbnails/9 evolution/3`)
	for i := range 25 {
		fill(fmt.Sprint("src/project", i), 0o755, "16 src/20 README.md .git/config .gitignore .env.example"+strings.Repeat(" .env", max(0, 1-i%5)))
	}
	for name, text := range map[string]string{
		".bashrc":               strings.Repeat("# a comment on the next line\nalias ll='ls -l'\nexport EDITOR=vim\n", 50),
		".gitconfig":            "[user]\n\tname = Test\n\temail = test@example.test\n[pull]\n\trebase = true\n",
		".npmrc":                "registry=https://npm.example.test/\n//npm.example.test/:_authToken=fake\n",
		".m2/settings.xml":      "<settings><servers><server><id>a</id><password>fake</password></server></servers></settings>",
		".claude/settings.json": `{"permissions": {"allow": [` + strings.Repeat(`"Bash(git status:*)",`, 20) + `"Read"]}}`,
	} {
		fixture.Must(b, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	for _, name := range []string{".config", ".cache", ".local", ".local/share"} {
		fixture.Must(b, os.Chmod(filepath.Join(home, name), 0o700))
	}
	workspace = filepath.Join(home, "src/project1")
	fixture.Exec(b, exec.Command("git", "init", "-q", workspace))
	return workspace
}

// BenchmarkLivedInHome times `cordon run -- true` there.
func BenchmarkLivedInHome(b *testing.B) {
	home := fixture.Temp(b)
	timeStarts(b, home, liveIn(b, home))
}

// BenchmarkEmptyHome does so in a home directory with nothing but the workspace.
func BenchmarkEmptyHome(b *testing.B) {
	home := fixture.Temp(b)
	workspace := filepath.Join(home, "src/project")
	fixture.Exec(b, exec.Command("git", "init", "-q", workspace))
	timeStarts(b, home, workspace)
}

// timeStarts runs the binary in $CORDON, or else a new build, in turn with the one in $BASELINE.
// It reports the medians of their wall and CPU times, and of the difference in each round.
func timeStarts(b *testing.B, home, workspace string) {
	b.Helper()
	cordon := os.Getenv("CORDON")
	if cordon == "" {
		cordon, _ = rig(b)
	}
	binaries := map[string]string{"cordon": cordon, "baseline": cmp.Or(os.Getenv("BASELINE"), cordon)}
	order := []string{"cordon", "baseline"}
	times := map[string][]time.Duration{}
	for b.Loop() {
		wall := map[string]time.Duration{}
		slices.Reverse(order)
		for _, name := range order {
			cmd := exec.Command(binaries[name], "run", "--", "true")
			cmd.Dir, cmd.Env = workspace, []string{"HOME=" + home, "CORDON_HOME=" + home + "/state-" + name, "PATH=/usr/bin:/bin"}
			// The kernel frees the last run's namespaces in the background.
			time.Sleep(10 * time.Millisecond)
			began := time.Now()
			fixture.Exec(b, cmd)
			wall[name] = time.Since(began)
			times[name+"-ms"] = append(times[name+"-ms"], wall[name])
			times[name+"-cpu-ms"] = append(times[name+"-cpu-ms"], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		}
		times["added-ms"] = append(times["added-ms"], wall["cordon"]-wall["baseline"])
	}
	b.ReportMetric(0, "ns/op")
	for unit, all := range times {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*1000, unit)
	}
}
