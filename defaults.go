package cordon

import "runtime"

// DefaultPolicy returns the policy for ordinary work in a workspace: it is
// writable, everything else but credentials is readable, and the network is closed.
func DefaultPolicy(workspace string) Policy {
	return Policy{
		Workspace: workspace,
		Mode:      ModeWorkspaceWrite,
		Files:     Files{ReadScope: ReadAll, Hide: append(defaultHidden(), systemHidden...), Protect: defaultProtected()},
		Env:       append(defaultEnv(), systemEnv...),
		Observe:   ObserveAll,
		Ignore:    defaultNoise(),
		Ceiling: Grant{
			Read:    []string{"/"},
			Write:   []string{"/"},
			Hosts:   []string{"*"},
			Sockets: []string{"/"},
			Env:     []string{"*"},
		},
	}
}

func defaultHidden() []string {
	hidden := []string{
		// Keys, key rings and password stores.
		"~/.ssh", "~/.gnupg", "~/.pki", "~/.password-store", "~/.local/share/keyrings",
		"~/.local/share/kwalletd", "~/.config/sops", "~/.config/op", "~/.config/Bitwarden CLI",
		"~/.Xauthority",
		// Clouds and clusters.
		"~/.aws", "~/.azure", "~/.config/gcloud", "~/.kube", "~/.oci", "~/.config/doctl", "~/.fly/config.yml",
		"~/.docker/config.json", "~/.config/containers/auth.json", "~/.vault-token", "~/.boto", "~/.s3cfg",
		"~/.terraform.d/credentials.tfrc.json", "~/.terraformrc", "~/.pulumi/credentials.json",
		"~/.config/rclone",
		// Forges, package registries and databases.
		"~/.netrc", "~/.git-credentials", "~/.config/git/credentials", "~/.config/gh", "~/.config/hub",
		"~/.config/glab-cli", "~/.pypirc", "~/.gem/credentials", "~/.cargo/credentials",
		"~/.cargo/credentials.toml", "~/.m2/settings-security.xml",
		"~/.local/share/uv/credentials", "~/.cache/huggingface/token", "~/.pgpass", "~/.my.cnf",
		// Browsers and mail.
		"~/.mozilla", "~/.config/mozilla", "~/.thunderbird", "~/.config/google-chrome", "~/.config/chromium",
		"~/.config/BraveSoftware", "~/.config/microsoft-edge", "~/.config/vivaldi", "~/.config/opera",
		"~/snap/firefox", "~/snap/chromium", "~/.var/app",
		// Agents' logins.
		"~/.claude/.credentials.json", "~/.claude.json", "~/.codex/auth.json", "~/.codex/.env",
		"~/.gemini/oauth_creds.json", "~/.gemini/.env", "~/.local/share/opencode/auth.json",
		"~/.config/github-copilot", "~/.config/cursor/auth.json", "~/.local/state/cordon-agents",
		// Secrets typed on command lines end up here.
		"~/.bash_history", "~/.zsh_history", "~/.local/share/fish/fish_history",
		// What only root can read.
		"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private",
		"/etc/ssh/ssh_host_*_key", "/run/secrets",
	}
	if runtime.GOOS == "darwin" {
		hidden = append(hidden, hiddenOnMacOS()...)
	}
	return hidden
}

func hiddenOnMacOS() []string {
	const support = "~/Library/Application Support/"
	return []string{
		// Keychains, accounts and password stores.
		"~/Library/Keychains", "/Library/Keychains", "~/Library/Accounts", support + "com.apple.TCC",
		support + "1Password", support + "Bitwarden", support + "Bitwarden CLI", support + "sops",
		// Browsers, mail and messages.
		"~/Library/Safari", "~/Library/Cookies", "~/Library/HTTPStorages", "~/Library/Mail",
		"~/Library/Messages", "~/Library/Thunderbird",
		support + "Google/Chrome", support + "Chromium", support + "BraveSoftware", support + "Microsoft Edge",
		support + "Vivaldi", support + "com.operasoftware.Opera", support + "Arc", support + "Firefox",
		// Sandboxed apps' data, and tools' and agents' logins.
		"~/Library/Containers", "~/Library/Group Containers",
		support + "doctl", support + "glab-cli", support + "Claude", support + "Cursor/User/globalStorage",
		// Terminal keeps a history for each window.
		"~/.zsh_sessions", "~/.bash_sessions",
	}
}

// Git's hooks and settings are not listed: they are protected in every policy.
func defaultProtected() []string {
	return []string{
		"cordon.toml", ".mcp.json", ".envrc",
		".vscode", ".idea", ".zed", ".devcontainer", ".nvim.lua", ".exrc", ".dir-locals.el",
		".claude", ".codex", ".gemini", ".cursor", ".windsurf", ".agents",
		".opencode", "opencode.json", "opencode.jsonc",
		// Where `cordon init --user` puts its hooks, and what can turn them off.
		"~/.claude/settings.json", "~/.codex/config.toml", "~/.codex/hooks.json", "~/.codex/rules",
		"~/.gemini/settings.json", "~/.gemini/trustedFolders.json", "~/.gemini/policies", "~/.config/opencode",
	}
}

func defaultEnv() []string {
	return []string{
		"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "CI",
		"TERM", "COLORTERM", "TERMINFO", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE",
		"COLUMNS", "LINES", "EDITOR", "VISUAL", "PAGER", "LESS", "SOURCE_DATE_EPOCH",
		"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_DATA_DIRS", "XDG_CONFIG_DIRS",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
		"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
		"GIT_COMMITTER_DATE", "GIT_EDITOR", "GIT_PAGER", "GIT_TERMINAL_PROMPT", "GIT_SSL_CAINFO",
		"CC", "CXX", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "MAKEFLAGS", "PKG_CONFIG_PATH",
		"LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CMAKE_PREFIX_PATH",
		"GOROOT", "GOPATH", "GOBIN", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOOS", "GOARCH", "GOAMD64", "GOENV",
		"GOTOOLCHAIN", "GOWORK", "GOPRIVATE", "GONOSUMDB", "GOSUMDB", "GOEXPERIMENT", "GOMAXPROCS", "CGO_*",
		"NODE_ENV", "NODE_PATH", "NODE_OPTIONS", "NVM_DIR", "VOLTA_HOME", "npm_config_cache", "NPM_CONFIG_CACHE",
		"PYTHON*", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "PIP_CACHE_DIR", "PIP_CERT",
		"UV_CACHE_DIR", "UV_PYTHON",
		"CARGO_HOME", "CARGO_TARGET_DIR", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTFLAGS", "RUST_BACKTRACE", "RUST_LOG",
		"JAVA_HOME", "MAVEN_HOME", "GRADLE_HOME", "GRADLE_USER_HOME",
		"PNPM_HOME", "BUN_INSTALL", "BUN_INSTALL_CACHE_DIR", "CCACHE_DIR", "PRE_COMMIT_HOME", "MPLCONFIGDIR",
		"GEM_HOME", "GEM_PATH", "RBENV_ROOT", "DOTNET_ROOT", "ASDF_DIR", "ASDF_DATA_DIR",
		// Without these a tool would silently use the public registry. A login in a URL passes only by its exact name.
		"npm_config_registry*", "NPM_CONFIG_REGISTRY*", "YARN_REGISTRY*", "YARN_NPM_REGISTRY_*", "COREPACK_NPM_REGISTRY*",
		"PIP_INDEX_URL*", "PIP_EXTRA_INDEX_URL*", "UV_INDEX*", "UV_DEFAULT_INDEX*", "UV_EXTRA_INDEX_URL*", "GOPROXY*",
		"npm_config_userconfig", "NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE", "COMPOSER_HOME", "GIT_CONFIG_GLOBAL",
	}
}
