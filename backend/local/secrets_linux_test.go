package local

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func onBothTiers(t *testing.T, test func(r *rig)) {
	t.Helper()
	for _, name := range []string{"namespaces", "no tripwires", "landlock"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.backend.noTripwires = name == "no tripwires"
			r.backend.noNamespaces = name == "landlock"
			test(r)
		})
	}
}

func (r *rig) withoutKey(result *cordon.Result) *cordon.Result {
	r.Helper()
	output := result.Stdout + result.Stderr
	r.expect(!strings.Contains(output, "FAKEKEY") && !strings.Contains(output, fixture.FakeKey), result, "no secret in the output")
	return result
}

func TestSecretsAreHiddenByRuleAndCanBeGranted(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh(`cd; put() { mkdir -p "$(dirname $2)"; echo FAKEKEY >$2; chmod $1 $2; }
			put 600 .config/acmectl/login.json; put 600 .local/share/acme/profiles/work/token; put 400 .acmerc
			put 644 .closed/token; chmod 700 .closed .config .local .local/share
			put 644 .kaggle/kaggle.json; put 644 .irb_history; put 644 .claude/projects/p/1.jsonl
			put 644 .env; put 644 next/.env.local; put 600 stow/token; ln -s stow/token .linked
			mkdir .config/other; echo ok | tee .config/other/config .config/acmectl/theme next/lib.py next/.env.example`)
		r.works("cd; cat .config/other/config .config/acmectl/theme next/lib.py next/.env.example; ls -a . .config next")
		for _, file := range []string{
			".config/acmectl/login.json", ".local/share/acme/profiles/work/token", ".acmerc", ".closed/token", ".kaggle/kaggle.json",
			".irb_history", ".claude/projects/p/1.jsonl", ".env", "next/.env.local", "stow/token",
		} {
			r.elevate(r.withoutKey(r.denied("cat ~/"+file, "read $HOME/"+file)))
			r.works("grep -q FAKEKEY ~/" + file)
		}
	})
}

func TestAPersonWithUmask077CanWork(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Setenv("PATH", r.Dir+"/.acme/bin:"+os.Getenv("PATH"))
		r.Sh(`umask 077; cd; chmod 600 .gitconfig; put() { mkdir -p "$(dirname $1)"; echo "$2" >$1; }
			git config --global include.path ~/.git-work; git config --global core.excludesFile ~/.excludes
			put .git-work '[core]abbrev = 9'; put .excludes '*.o'; put .bashrc 'export A=1'; put .cargo/env 'B=2'
			put .config/ruff/ruff.toml ''; put .nvm/nvm.sh 'C=3'; put .cache/pip/x 1; put .npmrc 'fund=false'
			put .acme/lib/run.sh 'echo ran'; put .acme/bin/acme '. ~/.acme/lib/run.sh'; chmod 700 .acme/bin/acme
			put .acme/token FAKEKEY; put .cargo/credentials.toml FAKEKEY`)
		r.Repo()
		r.works(`. ~/.bashrc; . ~/.cargo/env; . ~/.nvm/nvm.sh; cat ~/.config/ruff/ruff.toml ~/.cache/pip/x ~/.npmrc; ~/.acme/bin/acme
			touch x.o; test "$(git status --porcelain)$(git config core.abbrev)" = 9; git commit -qm b --allow-empty`)
		r.withoutKey(r.denied("cat ~/.acme/token", "read $HOME/.acme/token"))
		r.withoutKey(r.denied("cat ~/.cargo/credentials.toml", "read $HOME/.cargo/credentials.toml"))
	})
}

func TestAProgramFindsWhatItWroteInAGrantedDirectory(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("mkdir ~/.acme")
		r.policy.Files.Write = []string{"~/.acme"}
		r.works("umask 077; echo state >~/.acme/state")
		r.works("grep -q state ~/.acme/state")
		r.policy.Files.Write = nil
		r.denied("cat ~/.acme/state", "read $HOME/.acme/state")
	})
}

func TestGitStatusInAMonorepoMeetsNoHiddenFile(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("mkdir web api; echo A=1 >api/.env.test; echo FAKEKEY >api/.env; echo .env >.gitignore")
		r.Repo()
		r.policy.Workspace += "/web"
		r.works(`test -z "$(git status --porcelain)"`)
		r.withoutKey(r.denied("cat ../api/.env", "read $WS/api/.env"))
	})
}

func TestATokenInTheRepositoryNextDoorIsMasked(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("cd $OUT; git init -q; git remote add origin https://me:FAKEKEY@git.example.test/r")
		r.withoutKey(r.works("git -C $OUT remote -v | grep git.example.test/r && cat $OUT/.git/config"))
		r.policy.Files.Read = []string{r.Out + "/.git/config"}
		r.works("git -C $OUT remote -v | grep -q FAKEKEY")
	})
}

func TestATokenIsMaskedInEveryKindOfRepositoryNearby(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh(`mkdir -p ~/super; cd ~/super; token() { git -C $1 config ${2:-} remote.up.url https://me:FAKEKEY@git.example.test/r; }
			repo() { git init -q $1; git -C $1 commit -qm a --allow-empty; }
			repo .; token .; repo ws; repo ~/far/lib
			repo outer; git -C outer -c protocol.file.allow=always submodule -q add ~/far/lib deep/lib; token outer/deep/lib
			git clone -q --bare ~/far/lib bare.git; token bare.git
			repo ~/far/main; git -C ~/far/main worktree add -q ~/super/tree; token ~/far/main
			repo own; git -C own config extensions.worktreeConfig true; token own --worktree
			repo including; git -C including config include.path more; token including --file=.git/more`)
		r.policy.Workspace = r.Dir + "/super/ws"
		for _, repo := range []string{"", "outer/deep/lib", "bare.git", "tree", "own", "including"} {
			r.withoutKey(r.works("git -C ../" + repo + " config remote.up.url | grep git.example.test/r"))
		}
	})
}

func TestATokenIsMaskedInARepositoryInsideTheOuterOne(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh(`mkdir web; git init -q next; git init -q --bare bare.git
			for repo in next bare.git; do git -C $repo remote add origin https://me:FAKEKEY@git.example.test/r; done`)
		r.policy.Workspace += "/web"
		r.withoutKey(r.works("grep git.example.test/r ../next/.git/config; grep git.example.test/r ../bare.git/config"))
	})
}

func TestAMaskedFileCanBeCopied(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.npmrc", npmrc)
		r.Repo().Sh("git remote add origin https://me:FAKEKEY@git.example.test/r")
		r.withoutKey(r.works(`cp ~/.npmrc copy; cp -r .git /tmp/git.$$; tar cf all.tar -C ~ .npmrc
			grep registry copy; grep example.test /tmp/git.$$/config; cat all.tar; rm -r /tmp/git.$$`))
		r.withoutKey(r.works("git config user.name One; cp .git/config copy; grep One copy"))
	})
}

func TestAGrantOnTheRepositoryNextDoorWorksDespiteItsToken(t *testing.T) {
	const script = `git -C $OUT config user.name One; git -C $OUT remote add fork https://git.example.test/f
		test "$(git -C $OUT config user.name)" = One; cat $OUT/.git/config; cp /bin/true $OUT/built`
	const setUp = "cd $OUT; git init -q; git remote add origin https://me:FAKEKEY@git.example.test/r"
	const check = "cd $OUT; grep -q FAKEKEY .git/config && grep -q fork .git/config && ! grep -q masked .git/config"
	onBothTiers(t, func(r *rig) {
		r.Sh(setUp)
		r.policy.Files.Write = []string{r.Out}
		r.withoutKey(r.works(script + "; $OUT/built"))
		r.Sh(check)
		r.denied("git -C $OUT config core.fsmonitor evil", "write $OUT/.git/config")
	})
	t.Run("in place", func(t *testing.T) {
		r := newRig(t)
		r.Sh(setUp)
		result, _ := r.asking("set -e; touch $OUT/new; "+script, yes)
		r.expect(result.ExitCode == 0, r.withoutKey(result), "success")
		r.Sh(check)

		// The token's directory has no Landlock rule, and so neither has a program that is new in it.
		const build = "cp /bin/true $OUT/other; $OUT/other"
		result, _ = r.asking(build, yes)
		r.expect(result.ExitCode == 126 && result.Restricted, result, "a denial")
		r.Sh("rm $OUT/other")
		r.elevate(result)
		r.works(build)
	})
}

func TestGitWorksInTheProjectThatAScratchRunLeft(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Repo().Sh("git remote add origin https://me:FAKEKEY@git.example.test/r; cp -r .git $OUT; mkdir -p ~/far/scratch")
		r.policy = access.Move(r.policy, r.Dir+"/far/scratch")
		r.withoutKey(r.works("git -C $WS remote -v | grep example.test/r; git -C $OUT remote -v | grep example.test/r"))
	})
}

func TestHideTakesAnyDepth(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("mkdir -p a/b/c; echo FAKEKEY | tee .env a/b/c/.env a/b/c/other")
		r.policy.Files.Hide = append(r.policy.Files.Hide, "**/.env")
		r.withoutKey(r.denied("cat .env", "read $WS/.env"))
		r.withoutKey(r.denied("mv a z; cat [az]/b/c/.env", "read $WS/a/b/c/.env"))
		r.works("grep -q FAKEKEY a/b/c/other")
	})
}

const npmrc = "registry=https://npm.example.test/\n//npm.example.test/:_authToken=FAKEKEY\n"

func TestToolsKeepTheirSettingsAndSeeNoSecret(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.npmrc", npmrc)
		r.Write("$HOME/.config/pip/pip.conf", "[global]\nindex-url = https://me:FAKEKEY@pypi.example.test/simple\n")
		r.Write("$HOME/.gradle/gradle.properties", "repoUser=me\nrepoPassword=FAKEKEY\n")
		r.Sh("chmod 600 ~/.npmrc; git config --global url.https://me:FAKEKEY@git.example.test/.insteadOf corp:")
		const script = `set -e; cat ~/.npmrc ~/.config/pip/pip.conf ~/.gradle/gradle.properties; git config -l
			test "$(npm config get registry)" = https://npm.example.test/; test "$(git config user.name)" = Test
			grep -q repoUser ${GRADLE_USER_HOME:-~/.gradle}/gradle.properties
			test $(stat -c %s ~/.gitconfig) = $(cat ~/.gitconfig | wc -c)`
		for _, r.policy.Observe = range []cordon.Observe{cordon.ObserveOff, cordon.ObserveWrites, cordon.ObserveAll} {
			result := r.withoutKey(r.works(script))
			r.expect(strings.Contains(result.Stdout, "@pypi.example.test/simple\nrepoUser=me"), result, "the settings")
		}
		// The observer sees no open that starts at a descriptor.
		r.withoutKey(r.run(`py 'print(os.read(os.open(".npmrc", 0, dir_fd=os.open(OUT + "/..", 0)), 99))'`))
		r.policy.Files.Read = []string{"~/.npmrc"}
		r.works("grep -q FAKEKEY ~/.npmrc")
	})
}

func TestASettingsFileThatCannotBeMaskedIsHidden(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.m2/settings.xml", "<settings><password>FAKEKEY</settings>")
		r.Write("$HOME/.npmrc", npmrc)
		r.withoutKey(r.denied("cat ~/.m2/settings.xml", "read $HOME/.m2/settings.xml"))
		r.policy.Files.Hide = append(r.policy.Files.Hide, "~/.npmrc")
		r.withoutKey(r.denied("cat ~/.npmrc", "read $HOME/.npmrc"))
	})
}

func TestAMaskedFileThatThePersonReplacesIsMaskedAgain(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.npmrc", npmrc)
		wait := r.start("touch up; until test -e down; do sleep 0.05; done; cat ~/.npmrc")
		r.awaitFile("up")
		r.Sh("sed -i s/npm.example/new.example/ ~/.npmrc; touch down")
		result := r.withoutKey(wait())
		r.expect(strings.Contains(result.Stdout, "registry=https://new.example.test/"), result, "the new settings")
	})
}

func TestALoginDuringARunIsMasked(t *testing.T) {
	for _, before := range []string{"true", "echo fund=false >~/.npmrc"} {
		onBothTiers(t, func(r *rig) {
			r.Sh(before)
			wait := r.start("touch up; until test -e down; do sleep 0.05; done; cat ~/.npmrc")
			r.awaitFile("up")
			r.Write("$HOME/.npmrc", npmrc)
			r.Sh("touch down")
			result := r.withoutKey(wait())
			r.expect(strings.Contains(result.Stdout, "registry="), result, "the new settings")
		})
	}
}

func TestAMaskedCopyIsNeverWrittenBack(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.npmrc", npmrc)
		const edit = `old=$(cat ~/.npmrc); printf '%s\nfund=false\n' "$old" >~/.npmrc`
		result := r.denied(edit, "write $HOME/.npmrc")
		r.expect(result.Elevation == nil, result, "no proposal under the default ceiling")

		r.policy.Ceiling.Write = []string{"~/.npmrc"}
		r.asking(edit, yes)
		r.Sh("grep -q FAKEKEY ~/.npmrc")
		r.policy.Ask = false
		r.elevate(r.denied(edit, "write $HOME/.npmrc"))
		r.works(edit)
		r.Sh("grep -q FAKEKEY ~/.npmrc; grep -q fund ~/.npmrc")
	})
}

func TestTheRepositorysConfigIsMaskedAndCanStillBeChanged(t *testing.T) {
	for _, observe := range []cordon.Observe{cordon.ObserveAll, cordon.ObserveWrites} {
		onBothTiers(t, func(r *rig) {
			r.policy.Observe = observe
			r.Repo().Sh(`git remote add origin https://me:FAKEKEY@git.example.test/r
				git config http.https://git.example.test/.extraheader 'AUTHORIZATION: basic FAKEKEY'`)
			r.withoutKey(r.works(`cat .git/config; git remote -v | grep git.example.test/r; grep -r url .git/config
				git config user.name One; git config user.email one@example.test; git remote rename origin up
				test "$(git config user.name)" = One; git commit -qm b --allow-empty; cp /bin/true built; ./built`))
			r.withoutKey(r.run("ln .git/config linked; cat linked; grep -r FAKE .git"))
			r.denied(`git remote set-url up $(git remote get-url up | sed s/git.example/other/)`, "write $WS/.git/config")
			config, err := os.ReadFile(r.Workspace + "/.git/config")
			fixture.Must(r, err)
			if text := string(config); strings.Count(text, "FAKEKEY") != 2 || !strings.Contains(text, "One") || strings.Contains(text, "masked") {
				r.Fatalf("the real config is now:\n%s", config)
			}
		})
	}
}

func TestNoProgramCanBePlantedOnTheCallersPath(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("mkdir -p .venv/bin env real; echo true >.venv/bin/rg; ln -s real linked")
		r.policy.Files.Write = []string{r.Out}
		r.Setenv("PATH", r.Expand(":$WS/.venv/bin:$WS/later/bin:node_modules/.bin:$WS/linked:$OUT:")+os.Getenv("PATH"))
		for script, target := range map[string]string{
			"echo true >.venv/bin/git":                                         "$WS/.venv/bin/git",
			"ln -s /bin/true .venv/bin/bash":                                   "$WS/.venv/bin/bash",
			"echo false >.venv/bin/rg":                                         "$WS/.venv/bin/rg",
			"echo true >x; mv x .venv/bin/cordon":                              "$WS/.venv/bin/cordon",
			"mkdir -p y/bin; echo true >y/bin/sh; rm -rf later; mv -T y later": "$WS/later/bin/sh",
			"mkdir -p later/bin; echo true >later/bin/env":                     "$WS/later/bin/env",
			"mkdir -p node_modules/.bin; echo true >node_modules/.bin/node":    "$WS/node_modules/.bin/node",
			"echo true >git":                                                   "$WS/git",
			"mkdir -p sub/bash; mv sub/bash sub/sh; echo true >sub/git":        "$WS/sub/git",
			"rmdir env":           "$WS/env",
			"ln -sfn y linked":    "$WS/linked",
			"echo true >real/git": "$WS/real/git",
			"echo true >$OUT/git": "$OUT/git",
		} {
			r.denied(script, "write "+target)
		}
		r.Sh(`test -z "$(find . $OUT -name git -o -name bash -type l -o -name cordon -o -name node -o -name env -type f)"; test ! -e later/bin/sh`)
		r.works("echo true >.venv/bin/mytool; touch env/f; rm env/f; python3 -m venv --without-pip .venv; test -d sub/sh; rm -rf later sub")

		r.Setenv("PATH", "/usr/bin:/bin:")
		r.works("rmdir env; python3 -m venv --without-pip env; echo true >.venv/bin/git")
	})
}

func TestAGrantInPlaceOpensNoProgramsName(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Setenv("PATH", r.Out+":"+os.Getenv("PATH"))
		r.asking("echo true >$OUT/mytool; echo true >$OUT/git", func(_ context.Context, q cordon.Question) cordon.Grant {
			if q.Denials[0].Rule == "protected" {
				return cordon.Grant{}
			}
			return cordon.Grant{Write: []string{r.Out}}
		})
		r.Sh("test -e $OUT/mytool -a ! -e $OUT/git")
	})
}
