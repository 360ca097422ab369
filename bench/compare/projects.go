//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// These make each workload last about a second.
const (
	cFiles     = 6
	goPackages = 5
	searches   = 3
)

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// repository dates its files back, as git reads again those that are as new as its index.
func repository(ctx context.Context, dir string, files map[string]string) error {
	if err := writeFiles(dir, files); err != nil {
		return err
	}
	const script = "find . -type f -exec touch -d yesterday {} + && git init -q && git add -A && git commit -qm first"
	return command{dir: dir, args: bash(script)}.succeed(ctx)
}

var smallProject = map[string]string{
	"notes.txt":        "pear\napple\nfig\n",
	"hello.c":          "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n",
	"go.mod":           "module example.test/small\n\ngo 1.22\n",
	"cmd/main.go":      "package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println(\"hello\") }\n",
	"cmd/a_test.go":    "package main\n\nimport \"testing\"\n\nfunc TestTemp(t *testing.T) { t.TempDir() }\n",
	"test_sum.py":      "import unittest\nclass Sum(unittest.TestCase):\n    def test(self): self.assertEqual(1 + 1, 2)\n",
	"package.json":     `{"name": "small", "version": "1.0.0", "scripts": {"test": "node -p 6*7"}}`,
	"lib/package.json": `{"name": "lib", "version": "1.0.0"}`,
	"lib/index.js":     "module.exports = 'from lib'\n",
}

func cProject() map[string]string {
	files := map[string]string{
		"main.c":   "int main(void) { return 0; }\n",
		"Makefile": "CC = gcc\nCFLAGS = -O2\napp: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n",
	}
	for i := range cFiles - 1 {
		text := "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"
		for j := range 20 {
			text += fmt.Sprintf(`int f%d_%d(const char *s, char *out) {
	int sum = 0;
	for (size_t i = 0; i < strlen(s); i++) sum = s[i] %% %d ? sum * 31 + s[i] : sum ^ atoi(s + i);
	return snprintf(out, 16, "%%d", sum);
}
`, i, j, j+2)
		}
		files[fmt.Sprintf("part%d.c", i)] = text
	}
	return files
}

func goProject() map[string]string {
	files := map[string]string{"go.mod": "module example.test/suite\n\ngo 1.22\n"}
	for i := range goPackages {
		files[fmt.Sprintf("p%d/p_test.go", i)] = `package p

import (
	"bytes"
	"os"
	"testing"
)

func TestRoundTrip(t *testing.T) {
	for i := range 20 {
		path, want := t.TempDir()+"/f", bytes.Repeat([]byte{byte(i)}, 4096)
		if err := os.WriteFile(path, want, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Fatal(err)
		}
	}
}
`
	}
	return files
}

// copyGoSource gives a project a real tree of about 11,000 files, as src.
func copyGoSource(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return command{dir: dir, args: bash(`cp -rH "$(go env GOROOT)/src" src && chmod -R u+w src`)}.succeed(ctx)
}
