package wasipython

import (
	_ "embed"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/virtual/vfs"
)

// Where Python finds what Cordon adds. No workspace can be there.
const (
	ownDir      = "/dev/python/start"
	libDir      = "/dev/python/lib"
	packagesDir = "/dev/python/packages"
)

//go:embed sitecustomize.py
var sitecustomize string

// AddTo adds what Python needs to a file system. The host's folders lib and packages may be "".
func AddTo(files *vfs.FS, lib, packages string) {
	files.AddFile(ownDir+"/sitecustomize.py", 0o644, sitecustomize)
	if lib != "" {
		files.AddReadOnly(libDir, lib)
	}
	if packages != "" {
		files.AddReadOnly(packagesDir, packages)
	}
}

// start returns the arguments and the environment. A WASI program starts in /,
// so paths are made absolute until sitecustomize.py has changed the folder.
func start(call Call) (args, env []string) {
	absolute := func(name string) string {
		if path.IsAbs(name) {
			return name
		}
		return path.Join(call.Dir, name)
	}
	search := []string{ownDir}
	for dir := range strings.SplitSeq(environ.Get(call.Env, "PYTHONPATH"), ":") {
		if dir != "" {
			search = append(search, absolute(dir))
		}
	}
	for _, dir := range []string{libDir, packagesDir} {
		if !call.Outside(dir) {
			search = append(search, dir)
		}
	}
	env = slices.DeleteFunc(slices.Clone(call.Env), func(entry string) bool {
		return strings.HasPrefix(entry, "PYTHONHOME=")
	})
	if slices.Contains(search, libDir) {
		env = append(env, "PYTHONHOME="+libDir) // or it warns that it found no library
	}
	args, script := options(call.Args)
	name := ""
	if script < len(args) {
		name, args[script] = args[script], absolute(args[script])
	}
	return args, append(env, "PYTHONPATH="+strings.Join(search, ":"), "PYTHONDONTWRITEBYTECODE=1", "PYTHONUTF8=1",
		"CORDON_START_DIR="+call.Dir, "CORDON_START_SCRIPT="+name)
}

// options returns where the script is, or else the length. It swaps -E, -I and
// -S, with which Python would skip sitecustomize.py, for the nearest that do not.
func options(given []string) (args []string, script int) {
	args = slices.Clone(given)
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-":
			return args, len(args)
		case arg == "--":
			return args, i + 1
		case !strings.HasPrefix(arg, "-"):
			return args, i
		case arg == "--check-hash-based-pycs":
			i++
		case !strings.HasPrefix(arg, "--"):
			end := strings.IndexAny(arg+"c", "cmWX") // a value follows these
			args[i] = strings.NewReplacer("E", "s", "I", "P", "S", "s").Replace(arg[:end]) + arg[end:]
			if end < len(arg) && (arg[end] == 'c' || arg[end] == 'm') {
				return args, len(args)
			} else if end == len(arg)-1 {
				i++
			}
		}
	}
	return args, len(args)
}
