package skilltree

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// CheckName refuses a name that could be taken for a path or a flag, or cannot be shown.
func CheckName(name string) error {
	switch {
	case name == "" || len(name) > 255:
		return fmt.Errorf("the name %.80q is empty or over 255 bytes", name)
	case strings.ContainsAny(name, `/\`) || strings.Trim(name, ".") == "" || name[0] == '~':
		return fmt.Errorf("the name %.80q is a path", name)
	case name[0] == '-' || !utf8.ValidString(name) || strings.ContainsFunc(name, unprintable):
		return fmt.Errorf("the name %.80q starts with a hyphen or is not plain text", name)
	}
	return nil
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

// SameName is true of two spellings of one name, as when a file system keeps an accent apart from its letter.
func SameName(a, b string) bool { return a == b || norm.NFKC.String(a) == norm.NFKC.String(b) }
