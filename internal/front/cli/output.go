package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"text/tabwriter"
	"unicode/utf8"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool {
	is := false
	// File.Fd would switch the caller's file to blocking mode.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
	}
	return is
}

const (
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// paint colours text that is bound for file, if that is a terminal.
func paint(file *os.File, colour, text string) string {
	if os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" || !isTerminal(file) {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// notice prints a line of Cordon's own among a command's errors.
func notice(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %s\n", paint(os.Stderr, yellow, "cordon:"), fmt.Sprintf(format, args...))
}

func writeJSON(to *os.File, document any) error { return writeIndented(to, document, "") }

func writeIndented(to *os.File, document any, indent string) error {
	var out io.Writer = to
	if isTerminal(to) {
		out, indent = printableJSON{to}, "  "
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(document)
}

// printableJSON escapes the controls that JSON lets through and terminals obey.
type printableJSON struct{ io.Writer }

func (p printableJSON) Write(document []byte) (int, error) {
	var out bytes.Buffer
	for _, r := range string(document) {
		if r >= utf8.RuneSelf-1 && r <= 0xffff && !strconv.IsPrint(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := p.Writer.Write(out.Bytes())
	return len(document), err
}

// print writes a document as JSON, or else what text writes, with tabs lined up.
func (a *app) print(document any, text func(w io.Writer)) error {
	if a.json {
		return writeJSON(os.Stdout, document)
	}
	table := newTable(os.Stdout)
	text(table)
	return table.Flush()
}

func newTable(to io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(to, 0, 0, 2, ' ', 0) }

// rows prints a label beside the first of some lines.
func rows(w io.Writer, label string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(w, "%s\t%s\n", label, line)
		label = ""
	}
}

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
