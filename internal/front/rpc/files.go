package rpc

// Each file operation is a confined run. So it sees what a command sees, the kernel judges
// every symlink, and a change is on record and can be undone.

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
)

// The scripts get the path as $1. They exit 66 if it is missing, 67 for a directory, and 68 for another wrong type.
const (
	mustExist = `[ -e "$1" ] || [ -L "$1" ] || { ls -d "$1"; exit 66; }; `
	notDir    = `[ ! -d "$1" ] || exit 67; `
	regular   = notDir + `[ -f "$1" ] || [ ! -e "$1" ] || exit 68; `
	// receive leaves the input in a nameless file on descriptor 4, so that half an upload replaces nothing.
	receive = `whole=$(mktemp) || exit; exec 3>"$whole" 4<"$whole"; rm "$whole"; cat >&3 || exit; `
	// describe prints the mode as ls does, the size, the time, the mode in octal and the name. BSD has no -printf.
	describe = `describe() { if find /dev/null -printf '' 2>/dev/null; then find "$@" -printf '%M %s %T@ %m %f\0'; ` +
		`else find "$@" -exec sh -c 'for f; do stat -n -f "%Sp %z %m %Lp " "$f" && printf "%s\0" "${f##*/}"; done' ` +
		`sh {} +; fi; }; `

	readScript   = regular + `[ -e "$1" ] || { cat "$1"; exit 66; }; exec cat "$1"`
	removeScript = mustExist + `if [ -d "$1" ] && [ ! -L "$1" ]; then rmdir "$1"; else rm -f "$1"; fi`
	listScript   = describe + mustExist + `[ -d "$1" ] || exit 68; describe "$1/" -mindepth 1 -maxdepth 1`
	writeScript  = describe + regular + receive + `mkdir -p "${1%/*}/" && cat <&4 >"$1" && ` +
		`{ [ -z "$2" ] || chmod "$2" "$1"; } && describe -H "$1" -maxdepth 0`

	// maxContent keeps an answer within a line.
	maxContent = 32 << 20
)

// A buffer may be written to after a cancelled run has returned.
type buffer struct {
	mu   sync.Mutex
	data []byte
	full func()
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.data)+len(data) > maxContent {
		b.full()
	} else {
		b.data = append(b.data, data...)
	}
	return len(data), nil
}

func (b *buffer) bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data
}

// onFile returns the script's output, unless that is streamed.
func (c *call) onFile(script, name string, input []byte) ([]byte, error) {
	if name == "" {
		return nil, cordon.GateArguments.Refuse("give one that is absolute or starts at the workspace", "the path is empty")
	}
	c.Options.MergeOutput = false
	c.Options.Stream = c.Options.Stream && script == readScript
	// The record needs no copy of the content, and the result only the error.
	in := api.Placement{Sandbox: c.Options.Sandbox, Env: map[string]string{"LC_ALL": "C"}, MaxOutput: 4 << 10}
	in.StdinBase64 = input
	p, err := c.place(in)
	if err != nil {
		return nil, err
	}
	argument := name
	if !path.IsAbs(name) {
		argument = "./" + name // so that it is no option
	}
	out := &buffer{full: func() {
		c.cancel(rejection{problemf(api.TooLarge, "read a file with stream", "%.200q is over 32 MiB", name)})
	}}
	p.cmd.Args = []string{"sh", "-c", script, string(c.Op), argument, c.Params.Mode}
	p.cmd.Stdout, p.cmd.Stderr = cmp.Or[io.Writer](p.cmd.Stdout, out), nil
	result, err := p.runner.Run(c.ctx, p.cmd, p.policy)
	if script == writeScript && wroteInPart(result) {
		// If this is refused, someone has changed the file since, or it was not saved.
		_, _ = p.runner.Undo(context.WithoutCancel(c.ctx), runner.Review{Run: result.ID})
	}
	if err != nil {
		return nil, err
	}
	// A directory may have hidden entries among the others.
	if script == listScript && result.Status == cordon.StatusExited && len(out.bytes()) > 0 {
		return out.bytes(), nil
	}
	return out.bytes(), fileError(name, result)
}

// wroteInPart reports whether a transfer changed something and then failed.
func wroteInPart(result *cordon.Result) bool {
	if result == nil || result.Undo == nil {
		return false
	}
	return result.Status != cordon.StatusExited || result.ExitCode != 0
}

func fileError(name string, result *cordon.Result) error {
	reason := textfmt.Line(strings.TrimSpace(result.Stderr))
	switch {
	case result.Restricted:
		return cordon.GatePolicy.Refuse("a command that a person has granted it can reach it",
			"%.200q is blocked: %s", name, textfmt.Denials(result.Denials))
	case result.Status == cordon.StatusCanceled:
		return context.Canceled
	case result.Status != cordon.StatusExited:
		return fmt.Errorf("the transfer of %.200q ended as %s", name, result.Status)
	case result.ExitCode == 0:
		return nil
	case strings.HasSuffix(reason, "Permission denied"):
		return problemf(api.PermissionDenied, "change its mode", "%s", reason)
	case result.ExitCode == 66:
		return problemf(api.NotFound, "list its directory", "%.200q does not exist", name)
	case result.ExitCode == 67:
		return problemf(api.IsDirectory, "name a file", "%.200q is a directory", name)
	}
	return problemf(api.Conflict, "a command can look into that",
		"%.200q: %s", name, cmp.Or(reason, "the wrong type of file"))
}

func getFile(c *call, _ api.None) (api.Content, error) {
	data, err := c.onFile(readScript, c.Params.Path, nil)
	return api.Content{Base64: data}, err
}

func deleteFile(c *call, _ api.None) (api.None, error) {
	_, err := c.onFile(removeScript, c.Params.Path, nil)
	return api.None{}, err
}

func putFile(c *call, in api.Content) (api.File, error) {
	if _, err := strconv.ParseUint(cmp.Or(c.Params.Mode, "644"), 8, 9); err != nil {
		return api.File{}, cordon.GateArguments.Refuse("give one in octal, up to 0777", "mode cannot be %.40q", c.Params.Mode)
	}
	out, err := c.onFile(writeScript, c.Params.Path, in.Base64)
	if err != nil {
		return api.File{}, err
	}
	files := parseFiles(path.Dir(c.Params.Path), out)
	if len(files) != 1 {
		return api.File{}, fmt.Errorf("%.200q was written, and find did not describe it", c.Params.Path)
	}
	return files[0], nil
}

func listFiles(c *call, _ api.None) ([]api.File, error) {
	dir := cmp.Or(c.Params.Dir, ".")
	out, err := c.onFile(listScript, dir, nil)
	return parseFiles(dir, out), err
}

func parseFiles(dir string, listing []byte) []api.File {
	files := []api.File{}
	types := map[byte]api.FileType{'-': "file", 'd': "folder", 'l': "link"}
	for entry := range bytes.SplitSeq(listing, []byte{0}) {
		fields := strings.SplitN(string(entry), " ", 5)
		if len(fields) < 5 || fields[0] == "" {
			continue
		}
		size, _ := strconv.ParseInt(fields[1], 10, 64) // find prints numbers
		seconds, _ := strconv.ParseFloat(fields[2], 64)
		mode, _ := strconv.ParseUint(fields[3], 8, 32)
		files = append(files, api.File{
			Path:     path.Join(dir, fields[4]),
			Type:     cmp.Or(types[fields[0][0]], "special"),
			Size:     size,
			Mode:     fmt.Sprintf("%04o", mode&0o777),
			Modified: time.UnixMicro(int64(min(max(seconds, 0), 2e11) * 1e6)).UTC(), // within JSON's years
		})
	}
	slices.SortFunc(files, func(a, b api.File) int { return strings.Compare(a.Path, b.Path) })
	return files
}
