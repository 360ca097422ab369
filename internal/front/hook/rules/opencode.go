package rules

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon-run/cordon/internal/base/account"
)

// A Permission is one of opencode's rules. The last that matches decides.
type Permission struct{ Permission, Pattern, Action string }

// Opencode returns the rules that opencode has resolved for a session.
func Opencode(permissions []Permission) (set Set) {
	set.addPermissions(permissions, "opencode's permissions")
	return set
}

func (s *Set) addPermissions(permissions []Permission, source string) {
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")
	for _, p := range permissions {
		forTool := wildcard(p.Permission, wildcards)
		if forTool != nil && !forTool(Command{Text: "bash"}) {
			continue
		}
		rule := Rule{
			Name:     fmt.Sprintf("%q", p.Pattern),
			Source:   source,
			priority: float64(len(*s)),
			matches:  wildcard(p.Pattern, wildcards),
		}
		// Asking before every command is the prompt that confinement replaces.
		if p.Action == "ask" && rule.matches != nil {
			rule.Decision = Ask
		}
		if p.Action == "deny" {
			rule.Decision = Deny
		}
		*s = append(*s, rule)
	}
}

// OpencodeHome is the folder with the user's settings.
func OpencodeHome() string { return filepath.Join(account.Process().ConfigDir(), "opencode") }

// LoadOpencode reads the settings files, for an event that brings no rules.
func LoadOpencode(project string) (set Set, err error) {
	var files []string
	addDir := func(dir string) {
		files = append(files, filepath.Join(dir, "opencode.json"), filepath.Join(dir, "opencode.jsonc"))
	}
	addDir(OpencodeHome())
	files = append(files, os.Getenv("OPENCODE_CONFIG"))
	for _, dir := range fromRepository(project) {
		addDir(dir)
		addDir(filepath.Join(dir, ".opencode"))
	}
	addDir(systemDir("/etc/opencode", "/Library/Application Support/opencode", `C:\ProgramData\opencode`))
	for _, path := range files {
		var file struct{ Permission json.RawMessage }
		if err := loadJSON(path, &file); err != nil {
			return nil, err
		}
		for _, tool := range inOrder(file.Permission) {
			for _, pattern := range inOrder(tool.value) {
				action := strings.Trim(string(pattern.value), `"`)
				set.addPermissions([]Permission{{tool.key, pattern.key, action}}, path)
			}
		}
	}
	return set, nil
}

type member struct {
	key   string
	value []byte
}

// inOrder lists an object's members as they were written. Any other value stands for {"*": value}.
func inOrder(text []byte) (members []member) {
	root, err := hujson.Parse(text)
	if err != nil {
		return nil // the key is missing
	}
	object, isObject := root.Value.(*hujson.Object)
	if !isObject {
		return []member{{"*", text}}
	}
	for _, m := range object.Members {
		value := hujson.Value{Value: m.Value.Value}
		members = append(members, member{m.Name.Value.(hujson.Literal).String(), value.Pack()})
	}
	return members
}
