package cordon

func defaultNoise() []Noise {
	goTools := []string{"go", "gofmt", "compile", "link", "asm", "cgo", "vet", "cover", "test2json", "fix"}
	rehashers := []string{"pyenv-rehash", "rbenv-rehash", "nodenv-rehash", "goenv-rehash", "jenv-rehash", "phpenv-rehash"}
	gitStore, gitTransports := []string{"git-credential-store"}, []string{"git-remote-http", "git-lfs"}
	office := []string{"oosplash", "soffice.bin", "javaldx"}
	noise := []Noise{
		// Bytecode caches beside libraries that are not writable.
		{Op: OpWrite, Target: "**/__pycache__"},
		{Op: OpWrite, Target: "**/__pycache__", Programs: []string{"compileall", "py_compile"}, UnlessFailed: true},
		// What runtimes keep in the host's /tmp.
		{Op: OpRead, Target: "**/node-compile-cache"},
		{Op: OpWrite, Target: "**/node-compile-cache"},
		{Op: OpRead, Target: "/tmp/hsperfdata_*"},
		{Op: OpWrite, Target: "/tmp/hsperfdata_*"},
		// The flag by which any GLib program learns that the desktop's settings have changed.
		{Op: OpWrite, Target: "~/.cache/dconf"},
		{Op: OpWrite, Target: "/run/user/*/dconf"},
		// Version managers renew their shims whenever a shell starts.
		{Op: OpWrite, Target: "**/shims", Under: rehashers, UnlessFailed: true},
		// After a fetch or a push, git stores again the login that it has just used.
		{Op: OpWrite, Target: "**/*.lock", Programs: gitStore, Under: gitTransports},
		// LibreOffice makes ~/.config whichever profile it is given, and does without.
		{Op: OpWrite, Target: "~/.config/libreoffice", Programs: office, UnlessFailed: true},
		// A first dotnet makes these whatever its home is set to: a marker, and a certificate for local web servers.
		{Op: OpWrite, Target: "~/.local/share/NuGet/Migrations", Programs: []string{"dotnet"}, UnlessFailed: true},
		{Op: OpWrite, Target: "~/.dotnet/corefx", Programs: []string{"dotnet"}, UnlessFailed: true},
		// Telemetry counters.
		{Op: OpWrite, Target: "~/.config/go/telemetry", Programs: goTools},
		{Op: OpWrite, Target: "**/go/telemetry"},
		{Op: OpWrite, Target: "~/.local/state/gh", Programs: []string{"gh"}},
		// Name services and system logs, which the C library tries and does without.
		{Op: OpSocket, Target: "/run/nscd"},
		{Op: OpSocket, Target: "/run/systemd/userdb"},
		{Op: OpSocket, Target: "/run/systemd/resolve"},
		{Op: OpSocket, Target: "/run/systemd/journal"},
		{Op: OpSocket, Target: "/run/avahi-daemon"},
		{Op: OpSocket, Target: "/var/lib/sss/pipes"},
		{Op: OpRead, Target: "/dev/log"},
		// Optional logins that a tool looks for at every start.
		{Op: OpRead, Target: "~/.netrc", Programs: []string{"go", "pip", "pip3", "uv", "git-remote-http"}},
		{Op: OpRead, Target: "~/.m2/settings-security.xml", Programs: []string{"java"}},
	}
	// An interactive program's own history.
	for _, history := range [][]string{
		{"~/.bash_history", "bash"}, {"~/.python_history", "python", "python3"}, {"~/.node_repl_history", "node"},
		{"~/.sqlite_history", "sqlite3"}, {"~/.psql_history", "psql"}, {"~/.lesshst", "less", "pager"},
		{"~/.local/state/lesshst", "less", "pager"}, {"~/.viminfo", "vi", "vim"},
	} {
		for _, op := range []Op{OpRead, OpWrite} {
			noise = append(noise, Noise{Op: op, Target: history[0], Programs: history[1:]})
		}
	}
	// Usage reports that a build sends by default, and does without.
	for _, report := range [][]string{
		{"dc.services.visualstudio.com:443", "dotnet"},
		{"telemetry.nextjs.org:443", "node"},
		{"telemetry.astro.build:443", "node"},
		{"checkpoint.prisma.io:443", "node"},
		{"checkpoint-api.hashicorp.com:443", "terraform"},
	} {
		noise = append(noise, Noise{Op: OpConnect, Target: report[0], Programs: report[1:]})
	}
	return append(noise, chromiumNoise()...)
}

// chromiumNoise is what Chromium's browsers try at every start, whichever profile they are given.
func chromiumNoise() []Noise {
	browsers := []string{
		"chromium", "chrome", "chrome_crashpad", "chrome-headless", "headless_shell", "msedge", "brave", "electron",
	}
	return []Noise{
		// Debian's launcher also has find remove the old ones.
		{Op: OpRead, Target: "**/Crash Reports", Under: browsers},
		{Op: OpWrite, Target: "**/Crash Reports", Under: browsers},
		// These also cover the folders on the way, for a user who has never browsed.
		{Op: OpWrite, Target: "~/.config/chromium/Crash Reports", Programs: browsers},
		{Op: OpWrite, Target: "~/.config/google-chrome/Crash Reports", Programs: browsers},
		{Op: OpWrite, Target: "~/.config/google-chrome-for-testing/Crash Reports", Programs: browsers},
		// It connects a UDP socket here to learn whether IPv6 has a route, and sends nothing.
		{Op: OpConnect, Target: "[2001:4860:4860::8888]:443", Programs: browsers},
		{Op: OpSocket, Target: "/run/dbus", Programs: browsers},
		{Op: OpSocket, Target: "/run/user/*/bus", Programs: browsers},
		// A page can need the desktop's proxy settings, the user's certificates or the GPU, though few do.
		{Op: OpRead, Target: "~/.config/dconf", Programs: browsers, UnlessFailed: true},
		{Op: OpRead, Target: "~/.pki", Programs: browsers, UnlessFailed: true},
		{Op: OpWrite, Target: "~/.pki", Programs: browsers, UnlessFailed: true},
		{Op: OpWrite, Target: "~/.local/share/pki", Programs: browsers, UnlessFailed: true},
		{Op: OpRead, Target: "/dev/dri", Programs: browsers, UnlessFailed: true},
		{Op: OpWrite, Target: "/dev/dri", Programs: browsers, UnlessFailed: true},
	}
}
