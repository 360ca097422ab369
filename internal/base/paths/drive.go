package paths

import (
	"path/filepath"
	"runtime"
	"strings"
	"unicode"
	"unicode/utf8"
)

// On Windows this package returns paths as C:/Users/me, and compares them with
// either slash and in any case. "/" stands above all drives, and the other
// paths that start with one slash name nothing on the host.
const onWindows = runtime.GOOS == "windows"

// Key returns what all spellings of a path have in common. It is as long as the path.
func Key(path string) string {
	if onWindows {
		return fold(path)
	}
	return path
}

func fold(path string) string {
	key := []byte(path)
	for i, r := range path {
		if upper := unicode.ToUpper(r); r == '\\' {
			key[i] = '/'
		} else if upper != r && utf8.RuneLen(upper) == utf8.RuneLen(r) {
			utf8.EncodeRune(key[i:], upper)
		}
	}
	return string(key)
}

// Join is [filepath.Join] with forward slashes.
func Join(parts ...string) string { return filepath.ToSlash(filepath.Join(parts...)) }

// IsAbs is [filepath.IsAbs], and is true on every system for a path that starts with a slash.
func IsAbs(path string) bool { return strings.HasPrefix(path, "/") || filepath.IsAbs(path) }

// OnDrive reports whether a path starts with a drive's letter and its top directory.
func OnDrive(path string) bool {
	if len(path) < 3 || !isLetter(path[0]) {
		return false
	}
	return path[1:3] == ":/" || path[1:3] == `:\`
}

// Local is false on Windows for a path that is on no drive, such as a share's.
func Local(path string) bool { return !onWindows || OnDrive(path) }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func driveWithin(path, dir string) bool {
	path, dir = fold(path), fold(dir)
	if dir == "/" {
		return strings.HasPrefix(path, "/") || OnDrive(path)
	}
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func driveParent(path string) string {
	path = strings.ReplaceAll(path, `\`, "/")
	switch i := strings.LastIndexByte(path, '/'); {
	case i == 2 && OnDrive(path) && len(path) > 3:
		return path[:3]
	case i > 0 && i < len(path)-1:
		return path[:i]
	}
	return "/"
}

// Rooted returns a path's place in a tree with one root: on Windows, /c/a for C:/a.
func Rooted(path string) string {
	if onWindows {
		return driveRooted(path)
	}
	return path
}

func driveRooted(path string) string {
	if !OnDrive(path) {
		return path
	}
	return strings.TrimSuffix("/"+strings.ToLower(path[:1])+strings.ReplaceAll(path[2:], `\`, "/"), "/")
}

// Unrooted undoes [Rooted].
func Unrooted(path string) string {
	if onWindows {
		return driveUnrooted(path)
	}
	return path
}

func driveUnrooted(path string) string {
	inside, rooted := strings.CutPrefix(path, "/")
	drive, rest, _ := strings.Cut(inside, "/")
	isDrive := len(drive) == 1 && 'a' <= drive[0] && drive[0] <= 'z'
	if !rooted || !isDrive {
		return path
	}
	return strings.ToUpper(drive) + ":/" + rest
}

// Ambiguous reports whether this system could take a relative path for another
// file's, or for a device, so that a verdict on its spelling means nothing.
func Ambiguous(name string) bool {
	return onWindows && (driveAmbiguous(name) || !filepath.IsLocal(name))
}

// driveAmbiguous knows streams (a:b), endings that are dropped (a.) and short names (VSCODE~1).
func driveAmbiguous(name string) bool {
	reserved := func(r rune) bool { return r < ' ' || strings.ContainsRune(`\:*?"<>|`, r) }
	for part := range strings.SplitSeq(name, "/") {
		losesEnding := part != "." && strings.TrimRight(part, ". ") != part
		if losesEnding || isShortName(part) || strings.ContainsFunc(part, reserved) {
			return true
		}
	}
	return false
}

func isShortName(name string) bool {
	stem, ext, _ := strings.Cut(name, ".")
	if utf8.RuneCountInString(stem) > 8 || utf8.RuneCountInString(ext) > 3 {
		return false
	}
	unnumbered := strings.TrimRight(stem, "0123456789")
	return unnumbered != stem && strings.HasSuffix(unnumbered, "~")
}
