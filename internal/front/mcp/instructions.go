package mcp

import "fmt"

// instructionsFormat takes where commands run, the workspace, and what they can read.
const instructionsFormat = "Cordon runs shell commands at once, %s. The workspace is %s.\n" +
	"Use run_command for shell work. Unless the user has set it otherwise, " +
	"a command can write to the workspace and a private /tmp, %s, and reach no network.\n" +
	`A result's "denials" name exactly what was blocked, and "next" says what you can do. ` +
	"Do not work around a denial. If the task needs that access, call request_elevation with the run's id: " +
	"a person decides, and you cannot decide for them.\n" +
	"A result has up to 1 MiB of each stream, so pass max_output_bytes where output may be long.\n" +
	"diff_run shows what runs did to files, and undo_run asks a person to take that back.\n" +
	"list_skills shows the Agent Skills that are installed. Call load_skill before using one.\n" +
	"Every call is a new shell."

// instructions are what a client shows its model about this server.
func (s *server) instructions() string {
	where := "inside a boundary that the operating system enforces"
	reads := "read all but credentials"
	if s.OnCopy {
		where = "on a copy of the workspace, whose changes come back when a command ends"
		reads = "read none of the user's other files"
	}
	if s.Backend == "virtual" {
		where += ". Only built-in shell tools and pure Python are there: no git, awk or compilers"
	}
	text := fmt.Sprintf(instructionsFormat, where, s.Workspace, reads)
	if s.sandboxes.unavailable() != nil {
		return text + " This server has no lasting sandboxes and no background runs."
	}
	text += " For a server or a watcher pass background: true, and run what talks to it in the same sandbox."
	if s.In != "" {
		text += fmt.Sprintf("\nCommands run in the user's sandbox %q unless you name another.", s.In)
	}
	if len(s.Publish) > 0 {
		text += "\nstart_sandbox can publish these ports to the user's machine: " + insidePorts(s.Publish) + "."
	}
	return text
}
