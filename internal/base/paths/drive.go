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

// OnDrive reports whether a path starts with a drive's letter and its top folder.
func OnDrive(path string) bool {
	return len(path) >= 3 && isLetter(path[0]) && path[1] == ':' && (path[2] == '/' || path[2] == '\\')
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
	if len(path) < 2 || path[0] != '/' || path[1] < 'a' || path[1] > 'z' || len(path) > 2 && path[2] != '/' {
		return path
	}
	return strings.ToUpper(path[1:2]) + ":/" + path[min(len(path), 3):]
}

// Ambiguous reports whether this system could take a relative path for another
// file's, or for a device, so that a verdict on its spelling means nothing.
func Ambiguous(name string) bool {
	return onWindows && (driveAmbiguous(name) || !filepath.IsLocal(name))
}

// driveAmbiguous knows streams (a:b), endings that are dropped (a.) and short names (VSCODE~1).
func driveAmbiguous(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		stem, ext, _ := strings.Cut(part, ".")
		unnumbered := strings.TrimRight(stem, "0123456789")
		short := utf8.RuneCountInString(stem) <= 8 && utf8.RuneCountInString(ext) <= 3 && unnumbered != stem && strings.HasSuffix(unnumbered, "~")
		if short || part != "." && strings.TrimRight(part, ". ") != part ||
			strings.ContainsFunc(part, func(r rune) bool { return r < ' ' || strings.ContainsRune(`\:*?"<>|`, r) }) {
			return true
		}
	}
	return false
}
