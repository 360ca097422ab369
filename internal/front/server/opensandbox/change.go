package opensandbox

import (
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
)

type permission struct {
	Owner, Group string
	// Mode has octal digits, read as a decimal number. Zero leaves it as it is.
	Mode int
}

// digits returns the mode for chmod, or "".
func (p permission) digits() (string, error) {
	uid, gid := strconv.Itoa(os.Geteuid()), strconv.Itoa(os.Getegid())
	if p.Owner != "" && p.Owner != uid {
		if owner, err := user.LookupId(uid); err != nil || owner.Username != p.Owner {
			return "", unsupported("the owner %.80q; a sandbox has one user, %s", p.Owner, uid)
		}
	}
	if p.Group != "" && p.Group != gid {
		if group, err := user.LookupGroupId(gid); err != nil || group.Name != p.Group {
			return "", unsupported("the group %.80q; a sandbox has one group, %s", p.Group, gid)
		}
	}
	digits := strconv.Itoa(p.Mode)
	if _, err := strconv.ParseUint(digits, 8, 12); err != nil {
		return "", invalid("%d is not a mode; write its octal digits, as in 644", p.Mode)
	} else if p.Mode == 0 {
		return "", nil
	}
	return digits, nil
}

// These are parts of scripts. Each works on the path in $1.
const (
	makeParent = `mkdir -p "${1%/*}/"` + "\n"
	setMode    = `[ -z "$2" ] || chmod "$2" "$1"` + "\n"
)

// inPairs repeats text for each two arguments.
func inPairs(text string) string { return "while [ $# -gt 0 ]; do\n" + text + "shift 2\ndone" }

func setModes(c *call) error { return c.withModes("chmod", `stat "$1" >/dev/null`+"\n"+setMode) }

func makeFolders(c *call) error { return c.withModes("mkdir", `mkdir -p "$1"`+"\n"+setMode) }

// byFile reads a body whose keys name files, and returns those in order, with their paths.
func byFile[T any](c *call) (in map[string]T, names, paths []string, err error) {
	if err := c.decode(&in); err != nil {
		return nil, nil, nil, err
	}
	names = slices.Sorted(maps.Keys(in))
	paths, err = c.box.paths(names)
	return in, names, paths, err
}

func (c *call) withModes(name, text string) error {
	in, names, paths, err := byFile[permission](c)
	if err != nil {
		return err
	}
	s := script{name: name, text: inPairs(text)}
	for i, path := range paths {
		mode, err := in[names[i]].digits()
		if err != nil {
			return err
		}
		s.args = append(s.args, path, mode)
	}
	return c.done(c.do(s))
}

const moveScript = `stat "$2" >/dev/null
if [ -e "$1" ] || [ -L "$1" ]; then printf '%s is there already\n' "$1" >&2; exit 1; fi
` + makeParent + `mv -T "$2" "$1"
`

func move(c *call) error {
	var in []struct{ Src, Dest string }
	if err := c.decode(&in); err != nil {
		return err
	}
	var names []string
	for _, one := range in {
		names = append(names, one.Dest, one.Src)
	}
	return c.onPaths("move", inPairs(moveScript), names)
}

func removeFiles(c *call) error { return c.onPaths("remove", `rm -f "$@"`, c.query["path"]) }

func removeFolders(c *call) error { return c.onPaths("remove", `rm -rf "$@"`, c.query["path"]) }

func (c *call) onPaths(name, text string, names []string) error {
	paths, err := c.box.paths(names)
	if err != nil {
		return err
	}
	return c.done(c.do(script{name: name, text: text, args: paths}))
}
