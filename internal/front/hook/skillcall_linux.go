package hook

import (
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// A ScriptCall is a command's wish to start a skill's script. The command can put anything in it.
type ScriptCall struct {
	// File is the script, and Dir the directory that it would start in.
	File string   `json:"file"`
	Dir  string   `json:"dir"`
	Args []string `json:"args"`
	// Module is set if the file was named as a Python module.
	Module string `json:"module"`
	// ByName says that there is no File, and Args are those of `cordon skill run`.
	ByName bool `json:"by_name"`
	// Sourced and OnInput say how a shell would have read it, and Assigns that variables were set for it.
	Sourced bool `json:"sourced"`
	OnInput bool `json:"on_input"`
	Assigns bool `json:"assigns"`
}

type scriptAnswer struct {
	Status  int  `json:"status"`
	NoSkill bool `json:"no_skill"`
}

type scriptMessage struct {
	Call   ScriptCall   `json:"call"`
	Answer scriptAnswer `json:"answer"`
}

// SkillDirs returns the directories above the file that have a SKILL.md, the nearest first.
// Packages that were installed in a skill are not its scripts.
func (c ScriptCall) SkillDirs() (dirs []string) {
	for dir := paths.Parent(c.File); paths.IsAbs(dir) && dir != "/"; dir = paths.Parent(dir) {
		if paths.Exists(dir+"/SKILL.md") || paths.Exists(dir+"/skill.md") {
			dirs = append(dirs, dir)
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool {
		return paths.WithinAny(c.File, []string{dir + "/node_modules", dir + "/.venv", dir + "/venv"})
	})
}
