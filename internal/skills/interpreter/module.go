package interpreter

import (
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// ModuleFiles returns the files that `python -m name` could run in a skill's directory, in the order that it tries.
func ModuleFiles(name string) []string {
	parts := strings.Split(name, ".")
	for _, part := range parts {
		if !isIdentifier(part) {
			return nil
		}
	}
	base := path.Join(parts...)
	return []string{base + "/__main__.py", base + ".py"}
}

func isIdentifier(word string) bool {
	foreign := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return word != "" && !strings.ContainsFunc(word, foreign)
}

// runModule is `python -m`, less the working directory at the front of the path, from which the workspace could
// stand in for the skill's code. The script's path follows it, and takes the place of "-c" among the arguments.
const runModule = `import sys; sys.path[:] = filter(None, sys.path); del sys.argv[0]; ` +
	`import runpy; runpy.run_module(%q, run_name="__main__", alter_sys=True)`

// AsModule adapts the start of a Python script that is part of a package. byName says that it was called by its
// module's name. Otherwise its imports tell.
func (s Start) AsModule(file string, script []byte, byName bool) Start {
	stem, isPython := strings.CutSuffix(file, ".py")
	top, _, nested := strings.Cut(stem, "/")
	if !isPython || !nested {
		return s
	}
	absolute, relative := importsPackage(script, top)
	s.ImportsSkill = byName || absolute || relative
	module := strings.ReplaceAll(stem, "/", ".")
	importable := !strings.Contains(stem, ".") && ModuleFiles(module) != nil
	// uv takes only a file.
	if !importable || s.Packages {
		return s
	}
	if byName || relative {
		s.Args = append(s.Args, "-c", fmt.Sprintf(runModule, module))
	}
	return s
}

// importsPackage reports whether a script imports from the package top by its name, and whether by a relative path.
func importsPackage(script []byte, top string) (absolute, relative bool) {
	for line := range strings.Lines(string(textfmt.Decode(script))) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "from" && words[0] != "import" {
			continue
		}
		first, _, _ := strings.Cut(strings.TrimSuffix(words[1], ","), ".")
		absolute = absolute || first == top
		relative = relative || first == "" && strings.Contains(line, " import")
	}
	return absolute, relative
}
