package interpreter

import (
	"slices"
	"strings"
	"testing"
)

const (
	block   = "# /// script\n# requires-python = '>=3.9'\n#\n# dependencies = [\n#   'rich',\n#   'httpx<1',\n# ]\n# ///\n"
	uvFirst = "#!/usr/bin/env -S uv run --script\n"
	byUV    = "~/bin/uv run --no-progress --script"
)

func TestInlineMetadataWithoutUV(t *testing.T) {
	h := newHost(t, "bin/python3", "bin/bash", "ws/uv")
	for want, scripts := range map[string][]string{
		"!the packages rich, httpx<1, and uv": {
			block, uvFirst + block, "\ufeff" + strings.ReplaceAll(block, "\n", "\r\n"), "import os\n" + block + "# a comment\n# ///\n",
			strings.Replace(block, "#\n", "# text = '''\n# ///\n# '''\n", 1), "# /// script\nimport os\n" + block,
		},
		"~/bin/python3": {
			"# /// script\n# dependencies = []\n# ///\n", uvFirst, strings.TrimSuffix(block, "# ///\n"),
			strings.Replace(block, "script", "other", 1), strings.Replace(block, "#\n", "\n", 1),
		},
		"!cannot be read": {
			"# /// script\n# dependencies = [\n# ///\n", "# /// script\n# dependencies = 'rich'\n# ///\n",
			strings.Replace(block, "#\n", strings.Repeat("#\n", 2*maxInline), 1),
		},
	} {
		for _, script := range scripts {
			expect(t, h, "a.py", script, want)
		}
	}
	expect(t, h, "a.sh", block, "~/bin/bash --norc")
}

func TestInlineMetadataWithUV(t *testing.T) {
	h := newHost(t, "bin/python3", "bin/python3.9", "bin/sh", "bin/uv")
	has := func(start Start, variables ...string) {
		t.Helper()
		for _, variable := range append(variables, "UV_NO_PROJECT=1") {
			if !start.Packages || !slices.Contains(start.Env, inHome(variable)) {
				t.Errorf("got %+v, want %s", start, variable)
			}
		}
	}
	expect(t, h, "a.py", "", "~/bin/python3")
	has(expect(t, h, "a.py", block, byUV), "UV_PYTHON=~/bin/python3", "UV_NO_CONFIG=1")
	has(expect(t, h, "a", "#!/usr/bin/env -S A=1 python3.9\n"+block, byUV), "UV_PYTHON=~/bin/python3.9", "A=1")
	has(expect(t, h, "a", uvFirst+block, "~/bin/uv run --script"), "UV_PYTHON=~/bin/python3")

	// What starts a .py file need not be a Python.
	has(expect(t, h, "a.py", "#!/usr/bin/env sh\n"+block, byUV), "UV_PYTHON=~/bin/python3")
	h.Interpreters[".py"] = []string{"uv", "run"}
	has(expect(t, h, "a.py", block, "~/bin/uv run"), "UV_PYTHON=~/bin/python3")

	// The user's own settings count only where no command can write them.
	for dir, want := range map[string]string{"ws": "UV_NO_CONFIG=1", "opt": "UV_CONFIG_FILE=~/opt/uv/uv.toml"} {
		write(t, dir+"/uv/uv.toml", 0o644)
		t.Setenv("XDG_CONFIG_HOME", inHome("~/"+dir))
		has(expect(t, h, "a.py", block, "~/bin/uv run"), want)
	}
}

func TestUVMustBeAllowed(t *testing.T) {
	h := newHost(t, "bin/python3", "bin/uv")
	h.Allow = []string{"python3"}
	for _, script := range []string{block, uvFirst} {
		expect(t, h, "a.py", script, "!uv, which is not an allowed")
	}
}
