// Package textfmt reads and writes text for people: files as editors save them, sizes and
// durations as they are typed, and untrusted text made safe to show at a terminal.
package textfmt

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Enough spaces would wrap, and make what follows look like a line of its own.
const padding = "         "

// These count as letters or symbols, and show as nothing.
const blanks = "\u115f\u1160\u2800\u3164\uffa0"

// Line returns text with everything escaped that is not plainly printed:
// controls, line breaks, changes of direction and long runs of spaces.
func Line(text string) string {
	return strings.ReplaceAll(escape(text, ""), padding, strings.Repeat(`\x20`, len(padding)))
}

// Lines is Line for output that may keep its lines and its layout.
func Lines(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case printsPlainly(r, size), strings.ContainsRune(keep, r):
			out.WriteRune(r)
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		default:
			for _, c := range []byte(text[:size]) {
				fmt.Fprintf(&out, `\x%02x`, c)
			}
		}
		text = text[size:]
	}
	return out.String()
}

// printsPlainly takes a rune with the number of bytes that it was decoded from.
func printsPlainly(r rune, size int) bool {
	if r == utf8.RuneError && size == 1 {
		return false // not UTF-8
	}
	return strconv.IsPrint(r) && !strings.ContainsRune(blanks, r)
}

// Word returns text as bash would need it typed to mean just that.
func Word(text string) string {
	plain := func(r rune) bool {
		letter := 'a' <= r|0x20 && r|0x20 <= 'z'
		return letter || strings.ContainsRune("0123456789_-./:=@%+,", r)
	}
	switch {
	case text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !plain(r) }):
		return text
	case Line(text) == text && !strings.Contains(text, "'"):
		return "'" + text + "'"
	}
	return "$'" + Line(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text)) + "'"
}

// Words is Word for a command or a list.
func Words(list []string) string {
	words := make([]string, len(list))
	for i, text := range list {
		words[i] = Word(text)
	}
	return strings.Join(words, " ")
}

// Shorten cuts text that is longer than width characters, and marks the cut.
func Shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}
