package preview

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// This file writes a preview's changes as text, in git's form of the unified diff.

// IsGitObject reports whether a change only adds to git's store of objects, which tells a reader nothing.
func IsGitObject(c cordon.Change) bool {
	_, rest, found := strings.Cut("/"+c.Path, "/.git/objects/")
	isNewBinary := c.Status == added && c.Omitted == omittedBinary
	return found && isNewBinary && isObjectName(rest)
}

// isObjectName is strict, or a command could keep any file out of sight there.
func isObjectName(name string) bool {
	isID := func(id string) bool {
		return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
	}
	if pack, found := strings.CutPrefix(name, "pack/pack-"); found {
		id, kind, _ := strings.Cut(pack, ".")
		return isID(id) && slices.Contains([]string{"pack", "idx", "rev", "bitmap", "mtimes"}, kind)
	}
	dir, rest, _ := strings.Cut(name, "/")
	return len(dir) == 2 && isID(dir+rest)
}

// OneLine describes a change in one line.
func OneLine(c cordon.Change) string {
	line := fmt.Sprintf("%-8s", c.Status)
	if c.From != "" {
		line += textfmt.Word(c.From) + " -> "
	}
	line += textfmt.Word(c.Path)
	if cmp.Or(c.After, c.Before).Type == "folder" {
		line += "/"
	}
	switch before, after := c.Before, c.After; {
	case after != nil && after.Type == "link":
		line += " (a link to " + textfmt.Word(after.Target) + ")"
	case before == nil && strings.TrimRight(after.Mode, "2367") != after.Mode: // anyone can write it
		line += " (mode " + after.Mode + ")"
	case before == nil || after == nil:
	case before.Type != after.Type:
		line += " (was a " + before.Type + ")"
	case before.Mode != after.Mode:
		line += " (mode " + before.Mode + " to " + after.Mode + ")"
	}
	return line
}

// Unified returns a change's headers and hunks. Names are quoted, and the files' lines are as they are.
func Unified(c cordon.Change) string {
	if c.Before != nil && c.After != nil && c.Before.Type != c.After.Type {
		gone, come := c, c
		gone.Status, come.Status = deleted, added
		gone.After, come.Before = nil, nil
		if c.After.Type == "file" {
			gone.Patch, gone.Omitted = "", ""
		} else {
			come.Patch, come.Omitted = "", ""
		}
		return Unified(gone) + Unified(come)
	}
	// Git has no form for these, and passes over such a line.
	if kind := cmp.Or(c.After, c.Before).Type; kind == "folder" || kind == "special" {
		return "# " + OneLine(c) + "\n"
	}
	var text strings.Builder
	from := quote("a/" + strings.TrimPrefix(cmp.Or(c.From, c.Path), "/"))
	to := quote("b/" + strings.TrimPrefix(c.Path, "/"))
	fmt.Fprintf(&text, "diff --git %s %s\n", from, to)
	switch {
	case c.Before == nil:
		from = "/dev/null"
		fmt.Fprintf(&text, "new file mode %s\n", gitMode(c.After))
	case c.After == nil:
		to = "/dev/null"
		fmt.Fprintf(&text, "deleted file mode %s\n", gitMode(c.Before))
	case c.Before.Mode != c.After.Mode:
		fmt.Fprintf(&text, "old mode %s\nnew mode %s\n", gitMode(c.Before), gitMode(c.After))
	}
	if c.From != "" {
		fmt.Fprintf(&text, "similarity index 100%%\nrename from %s\nrename to %s\n", quote(c.From), quote(c.Path))
	} else if hunks := c.Patch + linkHunk(c); hunks != "" {
		fmt.Fprintf(&text, "--- %s\n+++ %s\n%s", from, to, hunks)
	}
	// git apply stops at these forms, where it would make an empty file after any other.
	both := fmt.Sprintf("%s (%d bytes) and %s (%d bytes)", from, sizeOrZero(c.Before), to, sizeOrZero(c.After))
	switch c.Omitted {
	case omittedBinary:
		fmt.Fprintf(&text, "Binary files %s differ\n", both)
	case omittedLarge:
		fmt.Fprintf(&text, "Files %s, too large to show, differ\n", both)
	case omittedUnavailable:
		fmt.Fprintf(&text, "Files %s, not available, differ\n", both)
	}
	return text.String()
}

func sizeOrZero(s *cordon.FileState) int64 { return cmp.Or(s, &cordon.FileState{}).Size }

func gitMode(s *cordon.FileState) string {
	if s.Type == "link" {
		return "120000"
	}
	return "10" + s.Mode
}

// linkHunk shows a symlink's target as its content.
func linkHunk(c cordon.Change) string {
	if cmp.Or(c.After, c.Before).Type != "link" {
		return ""
	}
	ranges, lines := [2]string{"0,0", "0,0"}, ""
	for i, s := range []*cordon.FileState{c.Before, c.After} {
		if sign := "-+"[i : i+1]; s != nil {
			ranges[i] = "1," + strconv.Itoa(strings.Count(s.Target, "\n")+1)
			lines += sign + strings.ReplaceAll(s.Target, "\n", "\n"+sign) + "\n\\ No newline at end of file\n"
		}
	}
	return fmt.Sprintf("@@ -%s +%s @@\n%s", ranges[0], ranges[1], lines)
}

// quote writes a name that is not plain as git does, so that no name can pass for a header.
func quote(name string) string {
	plain := func(r rune) bool { return strconv.IsPrint(r) && !strings.ContainsRune("\"\\\uFFFD", r) }
	if !strings.ContainsFunc(name, func(r rune) bool { return !plain(r) || r == ' ' }) {
		return name
	}
	quoted := `"`
	for len(name) > 0 {
		r, width := utf8.DecodeRuneInString(name)
		if plain(r) {
			quoted += name[:width]
		}
		for i := 0; i < width && !plain(r); i++ {
			quoted += fmt.Sprintf(`\%03o`, name[i])
		}
		name = name[width:]
	}
	return quoted + `"`
}
