package cordon

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cordon-run/cordon"

// A package imports only from its own group and from the rows above it.
var layers = [][]string{
	{"."},
	{"internal/base"},
	{"internal/git"},
	{"internal/policy"},
	{"internal/kernel"},
	{"internal/host"},
	{"internal/skills"},
	{"internal/db"},
	{"internal/files"},
	{"internal/linux", "internal/darwin", "internal/windows", "internal/virtual", "internal/worker/protocol", "store"},
	{"backend", "runner"},
	{"internal/worker", "internal/config"},
	{"skill"},
	{"setup"},
	{"internal/front"},
	{"internal/testing"},
	{"backendtest", "cmd", "examples", "bench", "e2e"},
}

// groupOf returns the group of a package, whose path is relative to the module, and its row. The row is -1 if it has none.
func groupOf(pkg string) (group string, row int) {
	for group = pkg; group != "." || pkg == "."; group = path.Dir(group) {
		row = slices.IndexFunc(layers, func(groups []string) bool { return slices.Contains(groups, group) })
		if row >= 0 {
			return group, row
		}
	}
	return "", -1
}

func relative(importPath string) (pkg string, ours bool) {
	rest, ours := strings.CutPrefix(importPath, module)
	return path.Join(".", rest), ours
}

func TestImportsPointOneWay(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
		list.Env = append(os.Environ(), "GOOS="+system, "CGO_ENABLED=1")
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(out)) {
			fields := strings.Fields(line)
			pkg, _ := relative(fields[0])
			checkImports(t, system, pkg, fields[1:])
		}
	}
}

func checkImports(t *testing.T, system, pkg string, imports []string) {
	t.Helper()
	group, row := groupOf(pkg)
	if row < 0 {
		t.Errorf("%s is in no group", pkg)
	}
	for _, importPath := range imports {
		imported, ours := relative(importPath)
		importedGroup, importedRow := groupOf(imported)
		switch {
		case importPath == "C":
			t.Errorf("on %s, %s uses cgo", system, pkg)
		case pkg == "." && strings.Contains(importPath, "."):
			t.Errorf("on %s, the contract imports %s", system, importPath)
		case ours && importedGroup != group && importedRow >= row:
			t.Errorf("on %s, %s imports %s", system, pkg, imported)
		}
	}
}

// The driver would add to the start of every run.
func TestOnlyWhoAsksForPostgreSQLLinksItsDriver(t *testing.T) {
	for pkg, want := range map[string]bool{"./cmd/cordon": false, "./store": false, "./runner": false, "./store/postgres": true} {
		out, err := exec.Command("go", "list", "-deps", pkg).Output()
		if got := strings.Contains(string(out), "github.com/jackc/"); err != nil || got != want {
			t.Errorf("%s links pgx: %v, %v", pkg, got, err)
		}
	}
}

func TestOnlyTheFleetLinksNATS(t *testing.T) {
	for pkg, want := range map[string]bool{"./cmd/cordon": false, "./backend/worker": false, "./internal/worker/fleet": true} {
		out, err := exec.Command("go", "list", "-deps", pkg).Output()
		if got := strings.Contains(string(out), "github.com/nats-io/"); err != nil || got != want {
			t.Errorf("%s links NATS: %v, %v", pkg, got, err)
		}
	}
}

// The policy says what is allowed, and must not come to depend on how that is enforced.
func TestThePolicyLinksNoMechanism(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "./internal/policy/...").Output()
	deps := strings.Fields(string(out))
	if err != nil || !slices.Contains(deps, module+"/internal/policy/access") {
		t.Fatalf("%v: %s", err, deps)
	}
	for _, dep := range deps {
		_, ours := relative(dep)
		if ours && slices.Contains([]string{"mounts", "seccomp", "cgroup", "landlock"}, path.Base(dep)) {
			t.Errorf("the policy links %s", dep)
		}
	}
}

// Their start-up would add to every run, and only one with a secret or a request rule needs them.
func TestOnlyTheProxyLinksHTTPAndTLS(t *testing.T) {
	for pkg, want := range map[string]bool{"./cmd/cordon": false, "./backend/local": false, "./setup": true} {
		out, err := exec.Command("go", "list", "-deps", pkg).Output()
		for _, heavy := range []string{"net/http", "crypto/tls", "crypto/x509"} {
			if got := slices.Contains(strings.Fields(string(out)), heavy); err != nil || got != want {
				t.Errorf("%s links %s: %v, %v", pkg, heavy, got, err)
			}
		}
	}
}

// Go takes packages in the order of their names, so each of these is initialised only after dozens of other packages.
func TestWhatStartsASandboxImportsNoLatePackage(t *testing.T) {
	for pkg, late := range map[string][]string{
		"./cmd/cordon/internal/early": {"unicode", "reflect"},
		"./internal/linux/initproc":   {"unique", "weak", "path/filepath", "runtime/debug"},
	} {
		list := exec.Command("go", "list", "-deps", pkg)
		list.Env = append(os.Environ(), "GOOS=linux")
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for dep := range strings.FieldsSeq(string(out)) {
			if slices.Contains(late, dep) {
				t.Errorf("%s depends on %s", pkg, dep)
			}
		}
	}
}
