package local

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// cacheFolder is shell text that sets C as a tool would.
const cacheFolder = `set -e; C=${XDG_CACHE_HOME:-~/.cache}; `

func TestAnyToolsCacheIsWarmAndPrivate(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh(`mkdir -p ~/.cache/tool/a/b ~/.cache/tool/tree/sub; cd ~/.cache/tool
			for f in appended replaced emptied doomed moved linked a/b/kept tree/sub/f; do echo host >$f; done; cp -a ~/.cache ~/before`)
		result := r.works(cacheFolder + `cd $C/tool; grep -q host a/b/kept; touch a/b/kept; chmod 600 moved
			echo more >>appended; echo new >t; mv t replaced; echo new >emptied; rm -r doomed tree; mv moved a/moved
			mkdir -p a/b/c/d; echo new >a/b/c/d/f; ln -L linked $WS/copy || cp linked $WS/copy; echo x >>$WS/copy`)
		r.expect(len(result.Changed) == 1, result, "no change but the copy")
		r.works(cacheFolder + `cd $C/tool; test "$(cat appended replaced emptied a/moved a/b/kept a/b/c/d/f | xargs)" = \
			"host more new new host host new"; test ! -e doomed -a ! -e tree -a ! -e moved`)
		r.Sh("diff -r ~/.cache ~/before")

		r.Sh("cd ~/.cache; mkdir -p other tool/a/b/c; touch other/f tool/a/b/late tool/a/b/c/late; rm tool/a/b/kept")
		r.works(cacheFolder + "cd $C; test -e other/f -a -e tool/a/b/late -a -e tool/a/b/c/late -a -e tool/a/b/c/d/f -a ! -e tool/doomed")
	})
}

func TestTheCacheFolderNeedNotExist(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.works(cacheFolder + "mkdir -p $C/tool; echo mine >$C/tool/f")
		r.works(cacheFolder + "grep -q mine $C/tool/f")
		r.Sh("test ! -e ~/.cache/tool")
		r.denied("git config --global user.name Other", "write $HOME/.gitconfig.lock")
	})
}

func TestACacheFolderThatTheEnvironmentMoves(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$OUT/cache/tool/f", "host\n")
		for _, dir := range []string{"/cache", "/absent"} {
			cmd := r.command(cacheFolder + "mkdir -p $C/tool; echo mine >>$C/tool/f; cat $C/tool/f")
			cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+r.Out+dir)
			result, err := r.try(cmd)
			fixture.Must(r, err)
			want := map[string]string{"/cache": "host\nmine\n"}[dir]
			r.expect(result.ExitCode == 0 && !result.Restricted && (want == "" || result.Stdout == want), result, want)
		}
		r.Sh(`test "$(cat $OUT/cache/tool/f)" = host -a ! -e $OUT/absent`)
	})
}

func TestSecretsInTheCacheFolderStayHidden(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh(`mkdir -p ~/.cache/huggingface ~/.cache/tool; cd ~/.cache; echo model >huggingface/model
			echo FAKEKEY | tee huggingface/token tool/login.db; chmod 600 tool/login.db; chmod 644 huggingface/token`)
		r.works(cacheFolder + "echo more >>$C/huggingface/model; touch $C/tool/new")
		r.withoutKey(r.denied(cacheFolder+"cat $C/huggingface/token", "read $HOME/.cache/huggingface/token"))
		r.withoutKey(r.run(cacheFolder + `set +e; ln -s ~/.cache/tool/login.db $C/a; ln -s ~/.ssh $C/b
			for f in huggingface/token tool/login.db a b/id; do echo >>$C/$f; ln $C/$f $C/l; cat $C/$f $C/l; done`))
		r.elevate(r.denied("cat ~/.cache/tool/login.db", "read $HOME/.cache/tool/login.db"))
		r.works("grep FAKEKEY ~/.cache/tool/login.db")
	})
}

func TestAGrantInTheCacheFolderReachesTheHost(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.cache/pip/host", "")
		r.policy.Files.Write = []string{"~/.cache/tool"}
		for _, name := range []string{"first", "second"} {
			r.works(cacheFolder + "mkdir -p $C/tool; touch $C/tool/" + name + "; cd ${PIP_CACHE_DIR:-$C/pip}; touch host mine")
			r.Sh("test -e ~/.cache/tool/" + name + " -a ! -e ~/.cache/pip/mine")
		}
	})
}

func TestAHostsSocketInTheCacheFolderIsNamedAndCanBeGranted(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("mkdir ~/.cache")
		server, err := net.Listen("unix", r.Dir+"/.cache/s")
		fixture.Must(r, err)
		defer server.Close()
		const connect = `python3 -c 'import os, socket; socket.socket(socket.AF_UNIX).connect(os.path.expanduser("~/.cache/s"))'`
		r.elevate(r.denied(connect, "socket $HOME/.cache/s"))
		r.works(connect)
	})
}

func TestKnownCachesStayWarmWithAMountInTheCacheFolder(t *testing.T) {
	r := newRig(t)
	r.Write("$HOME/.cache/pip/host", "")
	mount := []string{"unshare", "-rm", "sh", "-ec", `mkdir ~/.cache/mnt; mount -t tmpfs none ~/.cache/mnt; exec "$0" "$@"`}
	r.succeeds(r.startElsewhere(`test -z "$PIP_CACHE_DIR" -a -e ~/.cache/pip/host; touch ~/.cache/pip/mine`, mount...))
	r.Sh("test ! -e ~/.cache/pip/mine")
}

// uv cleans no cache whose tag is a symlink.
func TestTheTagOfACacheIsAFile(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.cache/uv/CACHEDIR.TAG", "Signature")
		r.works("set -e; T=${UV_CACHE_DIR:-~/.cache/uv}/CACHEDIR.TAG; test ! -L $T; grep -q Signature $T")
	})
}

func TestADatabaseInACacheCanBeChanged(t *testing.T) {
	const add = `python3 -c 'import os, sqlite3, sys
db = sqlite3.connect(os.path.realpath(sys.argv[1]) + "/db.db")
db.executescript("create table if not exists t(n); insert into t values(1)")
sys.exit(db.execute("select count(*) from t").fetchone()[0] != int(sys.argv[2]))' ${PRE_COMMIT_HOME:-~/.cache/pre-commit} `
	onBothTiers(t, func(r *rig) {
		r.Sh("mkdir -p ~/.cache/pre-commit; " + add + "1")
		r.works(add + "2")
		r.Sh(add + "2")
	})
}

// pnpm clones and builds a git dependency in its store.
func TestWorkInsideAStoreSucceedsOrOffersIt(t *testing.T) {
	for onHost, use := range map[string]string{"": "cd $S/tmp; test -f program", "pnpm/store": "$S/tmp/program"} {
		onBothTiers(t, func(r *rig) {
			r.Sh("echo {} >package.json; mkdir -p ~/tools ~/.local/share/" + onHost + "; touch ~/tools/pnpm")
			cmd := r.command(`set -e; S=~/.local/share/pnpm/store; for d in ${S%/*} $S $S/tmp; do test -d $d || mkdir $d; done
				cp /bin/true $S/tmp/program; ` + use)
			cmd.Env = append(cmd.Env, "PATH=/usr/bin:/bin:"+r.Dir+"/tools")
			result, err := r.try(cmd)
			fixture.Must(r, err)
			if result.Enforcement.Tier != "namespaces" {
				r.elevate(result)
				result, err = r.try(cmd)
				fixture.Must(r, err)
			}
			r.expect(result.ExitCode == 0 && !result.Restricted, result, "success")
		})
	}
}

// pnpm records its store's path in the project, and probes it with a hard link.
func TestAStoreIsUsedAtItsOwnPath(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Sh("echo {} >package.json; mkdir -p ~/tools ~/.local/share/pnpm/store; touch ~/tools/pnpm; echo host >~/.local/share/pnpm/store/old")
		run := func(script string) (restricted bool) {
			cmd := r.command("set -e; S=~/.local/share/pnpm; " + script)
			cmd.Env = append(cmd.Env, "PATH=/usr/bin:/bin:"+r.Dir+"/tools")
			result, err := r.try(cmd)
			fixture.Must(r, err)
			r.expect(result.Restricted == (result.ExitCode != 0), result, "success, or a denial")
			return result.Restricted
		}
		if run(`touch probe; mkdir $S/tmp; ln probe $S/tmp/probe; rm -r probe $S/tmp; test ! -e $S/tmp
			mkdir $S/store/d; echo new >$S/store/t; mv $S/store/t $S/store/d/new; echo more >>$S/store/old`) {
			r.Error("the store was not writable")
		}
		if run("test -f $S/store/d/new; cp $S/store/d/new $S/store/old .; grep -q new new; grep -q more old") {
			r.Error("the store was not readable")
		}
		if run("rm $S/store/old; test ! -e $S/store/old; not cat $S/store/old") {
			r.Error("a removal from the store was a denial")
		}
		if !run("mkdir $S/global") {
			r.Error("a global install was no denial")
		}
		r.Sh(`cd ~/.local/share/pnpm; test "$(find . | xargs) $(cat store/old)" = ". ./store ./store/old host"`)
	})
}

func TestAToolWithSeveralDirectoriesFindsThoseThatTheHostHas(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.nuget/NuGet/NuGet.Config", "<configuration/>\n")
		r.Write("$HOME/.nuget/packages/host", "")
		const enter = "set -e; cd ${DOTNET_CLI_HOME:-~}; "
		r.works(enter + "mkdir -p .dotnet; touch .dotnet/first .nuget/packages/mine; cat .nuget/packages/host .nuget/NuGet/NuGet.Config")
		r.denied(enter+"echo >>.nuget/NuGet/NuGet.Config", "write $HOME/.nuget/NuGet/NuGet.Config")
		r.Sh("test ! -e ~/.dotnet -a ! -e ~/.nuget/packages/mine")
	})
}

func TestTheWorkspaceAndTheStateMayLieInTheCacheFolder(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.Write("$HOME/.cache/jobs/ws/f", "")
		r.Write("$HOME/.cache/state/db", fixture.FakeKey)
		r.policy.Workspace, r.backend.state = r.Dir+"/.cache/jobs/ws", r.Dir+"/.cache/state"
		r.works(cacheFolder + "echo kept >~/.cache/jobs/ws/f; touch $C/mine")
		r.withoutKey(r.denied("cat ~/.cache/state/db", "read $HOME/.cache/state/db"))
		r.Sh("grep -q kept ~/.cache/jobs/ws/f; test ! -e ~/.cache/mine")
	})
}

func TestWhatAToolSavesBesideItsCacheIsNotLost(t *testing.T) {
	const enter = "set -e; cd ${CARGO_HOME:-~/.cargo}; "
	for name, script := range map[string]string{
		"bin": "mkdir bin/; echo new >bin/tool", "config": "echo new >config", "config.toml": "echo new >t; mv t config.toml",
	} {
		onBothTiers(t, func(r *rig) {
			r.Write("$HOME/.cargo/registry/host", "")
			r.elevate(r.denied(enter+script, "write $HOME/.cargo/"+name))
			r.works(enter + script)
			r.Sh("grep -r new ~/.cargo/" + name)
		})
	}
}

func TestWhatAToolInstallsIsNotLostIfTheHostLacksItsDirectory(t *testing.T) {
	const cargo, goPath = "${CARGO_HOME:-~/.cargo}", "${GOPATH:-~/go}"
	const install = "mkdir -p $D/bin; echo new >$D/bin/tool"
	for _, c := range []struct{ host, dir, script, kept string }{
		{"true", "${DOTNET_CLI_HOME:-~}/.dotnet", "mkdir -p $D/tools; echo new >$D/tools/tool", ".dotnet/tools"},
		{"true", cargo, "echo new >$D/config.toml", ".cargo/config.toml"},
		{"true", cargo, "echo new >$D/t; mv $D/t $D/config", ".cargo/config"},
		{"true", goPath, install, "go/bin"},
		{"mkdir -p ~/go/pkg/mod", goPath, install, "go/bin"},
	} {
		onBothTiers(t, func(r *rig) {
			r.Sh(c.host)
			enter := "set -e; D=" + c.dir + "; mkdir -p $D/pkg; touch $D/pkg/cached; "
			r.works(enter)
			r.elevate(r.denied(enter+c.script, "write $HOME/"+c.kept))
			r.works(enter + c.script)
			r.Sh("grep -r new ~/" + c.kept + "; test -z \"$(find ~/go ~/.cargo ~/.dotnet -name cached)\"")
			r.works(enter + "grep -R new $D/" + filepath.Base(c.kept))
		})
	}
}

func TestAFirstLoginBesideACacheIsADenial(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		r.denied(cacheFolder+"mkdir -p $C/huggingface; echo >$C/huggingface/model; echo >$C/huggingface/token",
			"write $HOME/.cache/huggingface/token")
		r.denied("D=${CARGO_HOME:-~/.cargo}; mkdir -p $D; echo >$D/credentials.toml", "write $HOME/.cargo/credentials.toml")
	})
}

// dotnet makes its default settings on any first run, and opens them again to add a source.
func TestOnlyAToolsDefaultSettingsArePrivate(t *testing.T) {
	const enter = "set -e; F=${DOTNET_CLI_HOME:-~}/.nuget/NuGet/NuGet.Config; export F; mkdir -p ${F%/*}; "
	const first, target = enter + `test -e $F || ./dotnet -c 'echo default >$F'; `, "write $HOME/.nuget/NuGet/NuGet.Config"
	onBothTiers(t, func(r *rig) {
		r.Sh("cp /bin/sh dotnet")
		r.denied(enter+"echo mine >$F", target)
		r.works(first + "grep default $F")
		r.denied(enter+"echo mine >$F.new; mv $F.new $F", target)
		const change = first + `./dotnet -c 'echo mine >>$F'`
		r.elevate(r.denied(change, target))
		r.Sh("test ! -e ~/.nuget")
		r.works(change)
		r.Sh(`test "$(xargs <~/.nuget/NuGet/NuGet.Config)" = "default mine"`)
	})
	onBothTiers(t, func(r *rig) {
		r.Sh("cp /bin/sh dotnet")
		r.works(first)
		r.Write("$HOME/.nuget/NuGet/NuGet.Config", "<configuration/>\n")
		r.works(first + "grep configuration $F")
	})
}
