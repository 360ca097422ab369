package e2e

import (
	"os"
	"runtime"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// An agent is a pinned package, and what it takes to point it at the scripted model.
// None is told to skip its prompts: that is for cordon init to bring about.
type agent struct {
	name, pkg string
	dialect
	// tool is the shell tool. field has its text, and folder where it starts, if it has that.
	tool, field, folder string
	// prepare writes the user's settings, and returns the command line and its variables.
	prepare func(h *fixture.Home, url string) (args, env []string)
}

const fakeKey = "fake-key-for-tests"

func module(path string) string { return os.Getenv(modulesVariable) + "/" + path }

var npmArch = map[string]string{"amd64": "x64", "arm64": "arm64"}[runtime.GOARCH]

var claude = agent{
	name: "claude", pkg: "@anthropic-ai/claude-code@2.1.358", dialect: anthropic, tool: "Bash", field: "command",
	prepare: func(h *fixture.Home, url string) (args, env []string) {
		h.Write("$HOME/.claude.json", fixture.JSON(object{
			"hasCompletedOnboarding": true, "projects": object{h.Workspace: object{"hasTrustDialogAccepted": true}},
		}))
		return []string{module("@anthropic-ai/claude-code-linux-" + npmArch + "/claude"), "--permission-mode", "default", "go"},
			[]string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_AUTH_TOKEN=" + fakeKey, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	},
}

// codexTrust stands in for the person's review in /hooks.
const codexTrust = "--dangerously-bypass-hook-trust"

var codex = agent{
	name: "codex", pkg: "@openai/codex@0.177.3", dialect: openAI, tool: "exec_command", field: "cmd", folder: "workdir",
	prepare: func(h *fixture.Home, url string) (args, env []string) {
		h.Write("$HOME/.codex/config.toml", `model = "scripted"
model_provider = "scripted"
sandbox_mode = "workspace-write"
[model_providers.scripted]
name = "scripted"
base_url = "`+url+`/v1"
[projects."`+h.Workspace+`"]
trust_level = "trusted"
`)
		return []string{"node", module("@openai/codex/bin/codex.js"), "exec", codexTrust, "go"}, nil
	},
}

var gemini = agent{
	name: "gemini", pkg: "@google/gemini-cli@0.72.0", dialect: google, tool: "run_shell_command", field: "command", folder: "dir_path",
	prepare: func(h *fixture.Home, url string) (args, env []string) {
		h.Write("$HOME/.gemini/settings.json", `{
  // A comment, which init must keep.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false}
}`)
		h.Write("$HOME/.gemini/trustedFolders.json", fixture.JSON(object{h.Workspace: "TRUST_FOLDER"}))
		return []string{"node", module("@google/gemini-cli/bundle/gemini.js"), "--model", "gemini-2.5-pro", "--prompt", "go"},
			[]string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=" + fakeKey}
	},
}

var opencode = agent{
	name: "opencode", pkg: "opencode-ai@1.19.5", dialect: anthropic, tool: "bash", field: "command", folder: "workdir",
	prepare: func(h *fixture.Home, url string) (args, env []string) {
		h.Write("$HOME/.config/opencode/opencode.json", fixture.JSON(object{
			"model": "anthropic/scripted", "permission": object{"bash": "ask"},
			"provider": object{"anthropic": object{"options": object{"baseURL": url + "/v1", "apiKey": fakeKey}, "models": object{"scripted": object{}}}},
		}))
		// Offline, as it would wait for npm to fetch the types for plugins.
		return []string{module("opencode-linux-" + npmArch + "/bin/opencode"), "run", "go"},
			[]string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "npm_config_offline=true"}
	},
}
