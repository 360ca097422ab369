package opensandbox

import (
	"fmt"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
)

// What the work folder holds.
const (
	workspaceDir = "workspace"
	copiesDir    = "copies"
	ownDir       = ".cordon"
)

// quote makes one word of each text, in which a shell expands nothing.
func quote(texts ...string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}

func programsScript(env []string) string {
	script := `IFS=:; for dir in $PATH; do ` +
		`find -L "$dir" -maxdepth 1 -type f -executable -printf '%f\0' 2>/dev/null || :; done`
	if path, set := environ.Lookup(env, "PATH"); set {
		script = strings.Replace(script, "$PATH", "$searched", 1)
		return checkTools + "searched=" + quote(path) + "\n" + script
	}
	return checkTools + script
}

const checkTools = `for tool in env base64 dd sha256sum find xargs tar setsid; do
	$tool --version >/dev/null 2>&1 || { echo "the image lacks the GNU or util-linux $tool" >&2; exit 1; }
done
`

// identify sets a process's state, its group, and a name that no later process has.
const identify = `identify() {
	pid=${1#/proc/} fields=
	{ while read -r line; do fields="$fields $line"; done <"$1/stat"; } 2>/dev/null || return
	set -- ${fields##*)}
	[ $# -ge 20 ] && state=$1 group=$3 name=$pid:${20}
}
`

// setUpScript readies a new sandbox, and names the processes that it has.
const setUpScript = checkTools + identify + `rm -rf ` + workspaceDir + ` ` + copiesDir + `
mkdir ` + workspaceDir + ` ` + copiesDir + `
for process in /proc/[0-9]*; do if identify $process; then echo $name; fi; done
`

const unpackScript = `xargs -0r rm -rf -- <` + ownDir + `/stale
tar -xpf ` + ownDir + `/files --no-same-owner --warning=none
rm ` + ownDir + `/stale ` + ownDir + `/files
`

// sweepScript kills all but the natives, the script's parent and its own process
// group, until none is left. The daemon leaves a command's descendants running.
func sweepScript(natives []string) string {
	return identify + `sweep() {
	identify /proc/$$ && ours=$group || return
	for round in $(seq 200); do
		left=
		for process in /proc/[0-9]*; do
			identify $process && [ $pid != 1 ] && [ $pid != $PPID ] && [ $group != $ours ] || continue
			case ` + quote(" "+strings.Join(natives, " ")+" ") + ` in *" $name "*) continue ;; esac
			if kill -9 $pid 2>/dev/null && [ $state != Z ]; then left=$pid; fi
		done
		[ -n "$left" ] || return 0
		sleep 0.01
	done
	echo "process $left does not end" >&2
	return 1
}
sweep
`
}

// listScript prints each name's kind, mode, size and path and then its target, an empty
// record, and each file's sum. It opens what the command has closed, and removes pipes and sockets.
const listScript = `find ` + workspaceDir + ` ` + copiesDir + ` \( -type d ! -perm -700 -exec chmod u+rwx {} \; \) , \
	\( -type d,f,l -printf '%y %m %s %p\0%l\0' -o -exec rm -f {} + \) , \( -type f ! -readable -exec chmod u+r {} \; \)
printf '\0'
find ` + workspaceDir + ` ` + copiesDir + ` -type f -size -1025M -exec sha256sum -z {} +
`

const fetchScript = `xargs -0r cat -- <` + ownDir + `/wanted`

// A frame is a line of runScript's: its number in the stream, a colon and base64, between
// these. An empty one ends the stream. Any other line is the shell's.
const (
	frameStart = "cordon:["
	frameEnd   = "]"
)

// The files in ownDir that have each stream's frames too.
const (
	stdoutBackup = "out.frames"
	stderrBackup = "err.frames"
)

// dropBackupsScript keeps one run's output from the next.
const dropBackupsScript = "rm -f " + ownDir + "/" + stdoutBackup + " " + ownDir + "/" + stderrBackup + "\n"

// runScript starts a command. The daemon splits output at CR and LF, and drops
// those and what is not UTF-8, so each read of a stream goes out as a frame.
// It is sent as a file, as the daemon logs its commands and cannot start a long one.
func (box *sandbox) runScript(cmd cordon.Command, merged bool) string {
	stderr := "2>err"
	if merged {
		stderr = "2>&1 3>err 3>&-"
	}
	return fmt.Sprintf(`cd %s && rm -f run out err && mkfifo out err || exit
relay() {
	number=0
	while chunk=$(dd bs=65536 count=1 2>/dev/null | base64 -w0); do
		frame=%s$number:$chunk%s
		echo "$frame" >&4
		echo "$frame"
		[ -n "$chunk" ] || break
		number=$((number + 1))
	done
}
relay 4>%s <out &
relay 4>%s <err >&2 &
(exec <input >out %s; exec setsid %s)
status=$?
%s
wait
exit $status
`, quote(box.own("")), quote(frameStart), quote(frameEnd), stdoutBackup, stderrBackup,
		stderr, commandLine(cmd), sweepScript(box.natives))
}

// commandLine goes through env, which unlike a shell takes any name for a variable.
func commandLine(cmd cordon.Command) string {
	words := append([]string{"env", "-u", "OLDPWD", "-C", cmd.Dir, "--"}, environ.Set(cmd.Env, "PWD", cmd.Dir)...)
	if strings.Contains(cmd.Args[0], "=") { // or env would take it for a variable
		words = append(words, "nice", "-n0", "--")
	}
	return quote(append(words, cmd.Args...)...)
}
