package hook

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// These flags of `cordon hook start` come before its "--".
const (
	// flagSourced has it print a file's name, unless that is a skill's script.
	flagSourced = "--sourced"
	// flagAssigns says that variables were set for the command.
	flagAssigns = "--assigns"
)

var (
	shells        = []string{"sh", "bash", "dash", "zsh", "fish"}
	runners       = []string{"node", "bun", "deno", "tsx", "ts-node", "npx", "uv", "ruby", "perl", "pwsh"}
	scriptEndings = []string{".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}
	wrappers      = []string{
		"command", "env", "exec", "ionice", "nice", "nohup", "setsid", "stdbuf", "sudo", "time", "timeout", "xargs",
	}
)

func isInterpreter(program string) bool {
	name := path.Base(program)
	return slices.Contains(shells, name) || slices.Contains(runners, name) || isPython(name)
}

func isPython(name string) bool { return strings.TrimRight(name, "0123456789.") == "python" }

// MayStartSkill is false if none of these texts could lead to a skill in the usual places or in dirs.
func MayStartSkill(texts, dirs []string) bool {
	signs := []string{"skill", ".agents"}
	for _, dir := range dirs {
		signs = append(signs, strings.ToLower(path.Base(dir)))
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		text = strings.ToLower(text)
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
	})
}

// startFunction stands before a command whose first word is only known when it runs.
const startFunction = "cordon_start"

// A gating puts `cordon hook start` before each command of a text that may start a script. That
// decides when the command is reached, so it goes by the words and the directory as they are then.
type gating struct {
	start      string
	functions  []string
	insertions []insertion
	dynamic    bool
}

type insertion struct {
	at   int
	text string
}

// gateScripts leaves a text that it cannot parse as it is.
func gateScripts(text, binary string) string {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return text
	}
	g := &gating{start: Quote(binary, "hook", "start")}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			g.functions = append(g.functions, node.Name.Value)
		case *syntax.CallExpr:
			g.gateCall(node)
		}
		return true
	})
	slices.SortStableFunc(g.insertions, func(a, b insertion) int { return cmp.Compare(b.at, a.at) })
	for _, in := range g.insertions {
		text = text[:in.at] + in.text + text[in.at:]
	}
	if g.dynamic {
		// Such a word may turn out to be a builtin or a function, which only the shell can run.
		const programs = "*/*|sh|bash|python*|node|cordon"
		text = startFunction + `() { case $1 in ` + programs + `) ` + g.start + ` -- "$@";; *) "$@";; esac; }; ` + text
	}
	return text
}

func (g *gating) insert(at syntax.Pos, text string) {
	g.insertions = append(g.insertions, insertion{int(at.Offset()), text})
}

func (g *gating) gateCall(call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		return
	}
	words := outlines(call)
	assigns := len(call.Assigns) > 0
	at := 0
	switch first := words[0]; {
	case slices.Contains(g.functions, first):
		return
	case first == "source" || first == ".":
		g.gateSourced(call.Args[1:], words[1:])
		return
	case first == "find":
		at = slices.IndexFunc(words, isFindAction) + 1
	case slices.Contains(wrappers, path.Base(first)):
		at = wrappedProgram(words)
		assigns = assigns || slices.ContainsFunc(words[:at], func(word string) bool { return strings.Contains(word, "=") })
	case strings.Contains(first, unknown) && !strings.Contains(first, "/"):
		g.dynamic = true
		g.insert(call.Args[0].Pos(), startFunction+" ")
		return
	}
	if at == len(words) || !mayBeScriptStart(words[at]) && words[at] != "{}" {
		return
	}
	start := g.start
	if assigns {
		start += " " + flagAssigns
	}
	g.insert(call.Args[at].Pos(), start+" -- ")
}

func (g *gating) gateSourced(args []*syntax.Word, words []string) {
	if len(args) == 0 || strings.HasPrefix(words[0], "-") {
		return
	}
	if _, substituted := args[0].Parts[0].(*syntax.ProcSubst); substituted {
		return
	}
	g.insert(args[0].Pos(), `"$(`+g.start+" "+flagSourced+" -- ")
	g.insert(args[0].End(), `)"`)
}

func isFindAction(word string) bool { return word == "-exec" || word == "-execdir" }

func mayBeScriptStart(word string) bool {
	if slices.Contains(scriptEndings, path.Ext(word)) {
		return true // it may be on the PATH
	}
	return word == "cordon" || isInterpreter(word) || strings.Contains(word, "/")
}

// wrappedProgram returns the index of the program that a wrapper runs, or the number of words.
func wrappedProgram(words []string) int {
	takesPath := []string{"-C", "--chdir", "-a", "--arg-file", "-o", "--output", "-I", "-D"}
	for i := 1; i < len(words); i++ {
		word, before := words[i], words[i-1]
		switch {
		case before == "command" && strings.EqualFold(word, "-v"):
			return len(words)
		case strings.IndexAny(word, "-0123456789") == 0, strings.Contains(word, "="):
		case slices.Contains(takesPath, before), slices.Contains(wrappers, word):
		case mayBeScriptStart(word) || !strings.HasPrefix(before, "-"):
			return i
		}
	}
	return len(words)
}

// unknown stands for an expansion in an outline.
const unknown = "\x00"

func outlines(call *syntax.CallExpr) []string {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		words[i] = outline(word.Parts)
	}
	return words
}

// outline returns a word without its quotes.
func outline(parts []syntax.WordPart) (word string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			word += strings.ReplaceAll(part.Value, `\`, "")
		case *syntax.SglQuoted:
			word += part.Value
		case *syntax.DblQuoted:
			word += outline(part.Parts)
		default:
			word += unknown
		}
	}
	return word
}
