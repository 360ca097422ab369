package rules

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxNesting bounds how far `bash -c` and the like are followed.
	maxNesting = 8
	// maxExpansion is how much of an expansion's source stands for it in a word.
	maxExpansion = 256
)

// A Script is shell text, split into its simple commands.
type Script struct {
	Text     string
	Commands []Command
	// Redirects has the files that the text reads or writes with < and >.
	Redirects []Redirect
	// parsed is false if Commands is only a guess.
	parsed bool
	// defines says that the text defines a function.
	defines bool
}

// A Command is one simple command.
type Command struct {
	// Text is the command as it was written.
	Text string
	// Words has no quotes and no leading assignments. An expansion stays as it was written.
	Words []string
}

// A Redirect is the file after < or >.
type Redirect struct {
	Path   string
	Writes bool
}

// Split finds every simple command, also in pipes, loops and substitutions. It runs nothing.
func Split(text string) Script {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		// Bash runs the lines before a syntax error, so they must still be judged.
		return Script{Text: text, Commands: splitRoughly(text)}
	}
	s := Script{Text: text, parsed: true}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			s.addCall(node)
		case *syntax.DeclClause:
			source := s.source(node)
			s.Commands = append(s.Commands, Command{source, strings.Fields(shorten(source))})
		case *syntax.FuncDecl:
			s.defines = true
		case *syntax.Redirect:
			s.addRedirect(node)
		}
		return true
	})
	return s
}

func (s *Script) addCall(call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		return
	}
	command := Command{Text: s.source(call)}
	for _, word := range call.Args {
		command.Words = append(command.Words, s.unquote(word.Parts, false))
	}
	s.Commands = append(s.Commands, command)
}

func (s *Script) addRedirect(r *syntax.Redirect) {
	writes := slices.Contains([]string{">", ">>", ">|", "&>", "&>>", "<>"}, r.Op.String())
	if writes || r.Op == syntax.RdrIn {
		s.Redirects = append(s.Redirects, Redirect{s.unquote(r.Word.Parts, false), writes})
	}
}

func (s *Script) source(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(s.Text))
	return s.Text[min(int(node.Pos().Offset()), end):end]
}

func (s *Script) unquote(parts []syntax.WordPart, inQuotes bool) string {
	var word strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			word.WriteString(unescape(part.Value, inQuotes))
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(s.unquote(part.Parts, true))
		default:
			word.WriteString(shorten(s.source(part)))
		}
	}
	return word.String()
}

func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxExpansion)], "")
}

func unescape(text string, inQuotes bool) string {
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		escapes := text[i] == '\\' && i+1 < len(text)
		if escapes && (!inQuotes || strings.IndexByte("$`\"\\", text[i+1]) >= 0) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}

// splitRoughly cuts at every operator, whether it is quoted or not.
func splitRoughly(text string) (commands []Command) {
	keywords := []string{"if", "then", "elif", "else", "while", "until", "do", "{", "!"}
	unquoted := strings.NewReplacer("\\\n", "", `\`, "", `'`, "", `"`, "").Replace(text)
	for _, piece := range strings.FieldsFunc(unquoted, func(r rune) bool { return strings.ContainsRune("\n;&|()`", r) }) {
		words := strings.Fields(piece)
		for len(words) > 0 && (slices.Contains(keywords, words[0]) || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
		if len(words) > 0 {
			commands = append(commands, commandOf(words))
		}
	}
	return commands
}

func commandOf(words []string) Command { return Command{strings.Join(words, " "), words} }

// MayChangeDir is false only if the shell is sure to end in the folder where it started.
func (s Script) MayChangeDir() bool {
	builtins := []string{"cd", "pushd", "popd", "source", ".", "eval", "builtin", "command", "trap", "alias"}
	return !s.parsed || slices.ContainsFunc(s.Commands, func(c Command) bool {
		return slices.Contains(builtins, c.Words[0]) || strings.ContainsAny(c.Words[0], "$`{*?[")
	})
}

// MayChangeVariables is false only if shell text is sure to leave the shell's variables and functions as they are.
func MayChangeVariables(text string) bool {
	builtins := []string{
		"export", "unset", "declare", "typeset", "source", ".", "eval", "read", "printf", "builtin", "command", "shopt",
	}
	s := Split(text)
	if !s.parsed || s.defines || strings.Contains(text, "=") {
		return true
	}
	return slices.ContainsFunc(s.Commands, func(c Command) bool {
		return slices.Contains(builtins, c.Words[0]) || strings.ContainsAny(c.Words[0], "$`")
	})
}

// spellings returns what a command comes to without its quotes, its program's
// folder and wrappers such as env, and the commands that it hands to a shell.
func (c Command) spellings(depth int) []Command {
	program, args := path.Base(c.Words[0]), c.Words[1:]
	all := []Command{commandOf(c.Words)}
	if program != c.Words[0] {
		all = append(all, commandOf(append([]string{program}, args...)))
	}
	if depth == maxNesting {
		return all
	}
	for _, inner := range innerCommands(program, args) {
		all = append(all, inner.spellings(depth+1)...)
	}
	return all
}

func innerCommands(program string, args []string) []Command {
	switch program {
	case "eval":
		return Split(strings.Join(args, " ")).Commands
	case "bash", "sh", "dash", "zsh":
		i := slices.IndexFunc(args, isCommandFlag)
		if i >= 0 {
			return Split(firstOperand(args[i+1:])).Commands
		}
	case "find":
		return foundActions(args)
	case "command":
		if len(args) > 0 && !strings.EqualFold(args[0], "-v") {
			return wrapped(args)
		}
	case "builtin", "doas", "env", "exec", "ionice", "nice", "nohup",
		"setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs":
		return wrapped(args)
	}
	return nil
}

func isCommandFlag(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
}

// firstOperand skips the options between a shell's -c and its text.
func firstOperand(args []string) string {
	for i, arg := range args {
		isOptionName := i > 0 && args[i-1] == "-o"
		if !strings.HasPrefix(arg, "-") && !isOptionName {
			return arg
		}
	}
	return ""
}

// foundActions returns the commands that find runs.
func foundActions(args []string) (commands []Command) {
	start := -1
	for i, arg := range args {
		switch {
		case start < 0 && slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, arg):
			start = i + 1
		case start >= 0 && (arg == ";" || arg == "+"):
			if i > start {
				commands = append(commands, Command{Words: args[start:i]})
			}
			start = -1
		}
	}
	return commands
}

// wrapped returns the commands that a wrapper's arguments may start. A word
// after an option is either its value or the program, so both are tried.
func wrapped(args []string) (commands []Command) {
	const mostGuesses = 3
	for i, arg := range args {
		if isWrapperSetting(arg) {
			continue
		}
		commands = append(commands, Command{Words: args[i:]})
		afterOption := i > 0 && strings.HasPrefix(args[i-1], "-")
		if !afterOption || len(commands) == mostGuesses {
			break
		}
	}
	return commands
}

// isWrapperSetting is true of an option, a number or duration, and an assignment.
func isWrapperSetting(arg string) bool {
	return strings.IndexAny(arg, "-0123456789") == 0 || strings.Contains(arg, "=")
}
