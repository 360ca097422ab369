package sharedtemp

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/host/statedir"
)

var (
	// closedPrefixes start the names that hold a login, a way to a service, or what an agent runs or believes.
	closedPrefixes = []string{
		"krb5cc", "x509up_u", "bt_u", "xauth", "serverauth", "ssh-", "gpg-", "tmux-", "tmate-", "dbus-", "keyring-",
		"claude-", "codex-", "gemini-", "opencode-", "snapshot-", "shell_pgrep_", statedir.SandboxTempPrefix,
	}
	closedNames = []string{"claude", "opencode"}
	// loginVariables can put a login in /tmp under any name.
	loginVariables = []string{
		"KRB5CCNAME", "X509_USER_PROXY", "BEARER_TOKEN_FILE", "XAUTHORITY", "SSH_AUTH_SOCK", "TMUX", "TMUX_TMPDIR",
		"XDG_RUNTIME_DIR", "CLAUDE_CODE_TMPDIR", "CLAUDE_ENV_FILE",
	}
	// inheritedNames are looked for in every directory above a project, so they would apply to one in /tmp.
	inheritedNames = []string{
		"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md", "opencode.json", "opencode.jsonc", "cordon.toml",
		"HEAD", "node_modules", "package.json", "go.work", "Cargo.toml", "rust-toolchain", "rust-toolchain.toml",
		"conftest.py", "pytest.ini", "pyproject.toml", "uv.toml", "Gemfile", "Directory.Build.props",
	}
	// codeEndings are those of files that a program beside them might load.
	codeEndings = []string{
		".py", ".pyc", ".pth", ".js", ".mjs", ".cjs", ".ts", ".sh", ".so", ".rb", ".pm", ".toml", ".ini", ".cfg", ".mod",
	}
)

// isClosed reports whether a name in the host's /tmp is known to be none of a command's business.
func isClosed(name string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.Contains(closedNames, name) || slices.ContainsFunc(closedPrefixes, starts)
}

// mayExport decides whether a command's file gets its name on the host. What a tool names by itself can be a
// cache of code, which the same tool would run outside. So only the command's text can choose a directory or a script.
func mayExport(name string, isDir, named bool) bool {
	if isClosed(name) || name[0] == '.' || slices.Contains(inheritedNames, name) {
		return false
	}
	if named || isRandom(name) {
		return true
	}
	return !isDir && !slices.Contains(codeEndings, filepath.Ext(name))
}

// isRandom reports whether a name is one that mktemp or Python makes up, and so one that no program looks for.
func isRandom(name string) bool {
	const ofPython, ofMktemp = len("tmpXXXXXXXX"), len("tmp.XXXXXXXXXX")
	if strings.HasPrefix(name, "tmp.") {
		return len(name) >= ofMktemp
	}
	return strings.HasPrefix(name, "tmp") && len(strings.TrimSuffix(name, filepath.Ext(name))) == ofPython
}

// isWorkingFile is true of what a tool keeps for itself, and must be able to make anew inside.
func isWorkingFile(name string) bool {
	return name[0] == '.' || slices.Contains([]string{".lock", ".lck", ".pid"}, filepath.Ext(name))
}

// endsName has the characters that end a file's name in shell text.
const endsName = " \t\n'\"`/;|&<>()$,:=\\"

func isNameEnd(r rune) bool { return strings.ContainsRune(endsName, r) }

func namesInAll(texts []string) map[string]bool {
	names := map[string]bool{}
	for _, text := range texts {
		for _, name := range namesIn(text) {
			names[name] = true
		}
	}
	return names
}

// namesIn returns the names at the top of /tmp that a text mentions.
func namesIn(text string) (names []string) {
	text = strings.NewReplacer("${TMPDIR:-/tmp}", "/tmp", "${TMPDIR}", "/tmp", "$TMPDIR", "/tmp").Replace(text)
	for at := 0; ; {
		i := strings.Index(text[at:], "/tmp")
		if i < 0 {
			return names
		}
		before, rest := text[:at+i], text[at+i+len("/tmp"):]
		at += i + len("/tmp")
		if before != "" && !strings.ContainsAny(before[len(before)-1:], endsName+"@") {
			continue // such as /var/tmp
		}
		rest, below := strings.CutPrefix(strings.TrimPrefix(rest, `"`), "/")
		end := strings.IndexFunc(rest+" ", isNameEnd)
		switch {
		case end == 0 && strings.HasSuffix(strings.TrimRight(before, `"'`), "cd "):
			return append(names, strings.FieldsFunc(rest, isNameEnd)...)
		case end > 0 && below:
			names = append(names, rest[:end])
			names = append(names, quotedName(before, rest)...)
		}
	}
}

// quotedName returns the whole name, spaces included, if its path is in quotes.
func quotedName(before, rest string) []string {
	if !strings.HasSuffix(before, `"`) && !strings.HasSuffix(before, "'") {
		return nil
	}
	end := strings.IndexAny(rest, before[len(before)-1:]+"/")
	if end <= 0 {
		return nil
	}
	return []string{rest[:end]}
}
