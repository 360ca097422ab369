// Package winproc starts a Windows process under a write-restricted token, in a job that ends with it.
package winproc

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf16"
)

// maxLine is the most UTF-16 units in a command line, less its ending.
const maxLine = 32766

// commandLine returns the program to start for one at this path, and the one
// string from which that reads its arguments. cmd is the path of cmd.exe.
func commandLine(cmd, program string, args []string) (start, line string, err error) {
	start = program
	switch name := strings.ToLower(path.Base(strings.ReplaceAll(program, `\`, "/"))); {
	case strings.HasSuffix(name, ".bat") || strings.HasSuffix(name, ".cmd"):
		start = cmd
		line, err = batchLine(slices.Concat([]string{program}, args))
		line = `"` + cmd + `" /d /v:off /s /c "` + line + `"`
	case name == "cmd.exe" && len(args) >= 2 && strings.EqualFold(args[len(args)-2], "/c"):
		// It knows no backslashes. With /s it takes off the outer quotes, and runs the rest as it is.
		line = `"` + program + `"` + words(args[:len(args)-2]) + ` /s /c "` + args[len(args)-1] + `"`
		if strings.ContainsAny(args[len(args)-1], "\r\n") {
			err = errors.New("cmd.exe would run only the first line; join the lines with &&")
		}
	default:
		line = `"` + program + `"` + words(args)
	}
	if strings.ContainsRune(line, 0) || len(utf16.Encode([]rune(line))) > maxLine {
		err = fmt.Errorf("a command line has at most %d characters, and no NUL", maxLine)
	}
	return start, line, err
}

func words(args []string) string {
	var line strings.Builder
	for _, arg := range args {
		line.WriteByte(' ')
		if arg == "" || strings.ContainsAny(arg, " \t\r\n\v\"") {
			arg = quote(arg)
		}
		line.WriteString(arg)
	}
	return line.String()
}

// quote follows the C runtime, for which backslashes count only before a quote.
func quote(arg string) string {
	quoted, slashes := []byte{'"'}, 0
	for _, c := range []byte(arg) {
		if c == '"' {
			quoted = append(quoted, strings.Repeat(`\`, slashes+1)...)
		}
		slashes++
		if c != '\\' {
			slashes = 0
		}
		quoted = append(quoted, c)
	}
	return string(quoted) + strings.Repeat(`\`, slashes) + `"`
}

// batchLine refuses what no quoting keeps cmd.exe from acting on.
func batchLine(args []string) (string, error) {
	special := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("&|<>^()!,;=`'", r) }
	args = slices.Clone(args)
	for i, arg := range args {
		if strings.ContainsAny(arg, "\"%\r\n") {
			return "", fmt.Errorf("%.80q cannot be passed to a batch file, as cmd.exe would interpret it", arg)
		}
		if i == 0 || arg == "" || strings.ContainsFunc(arg, special) {
			args[i] = quote(arg)
		}
	}
	return strings.Join(args, " "), nil
}

// block lays out an environment: sorted by name in any case, with the last value of each.
func block(env []string) ([]uint16, error) {
	name := func(entry string) string {
		name, _, _ := strings.Cut(entry, "=")
		return strings.ToUpper(name)
	}
	env = slices.Clone(env)
	slices.Reverse(env)
	slices.SortStableFunc(env, func(a, b string) int { return strings.Compare(name(a), name(b)) })
	env = slices.CompactFunc(env, func(a, b string) bool { return name(a) == name(b) })
	if slices.ContainsFunc(env, func(entry string) bool { return entry == "" || strings.ContainsRune(entry, 0) }) {
		return nil, errors.New("a variable is empty or holds a NUL byte")
	}
	return utf16.Encode([]rune(strings.Join(env, "\x00") + "\x00\x00")), nil
}
