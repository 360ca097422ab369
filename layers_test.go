package cordon

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A package imports only from its own layer and the ones before it. Any internal
// package that is not named is a mechanism, in layer 1.
var layers = [][]string{
	{""},
	{"/internal"},
	{"/store"},
	{"/backend", "/backendtest", "/internal/opensandboxtest", "/internal/fleet"},
	{"/runner"},
	{"/internal/config"},
	{"/skill"},
	{"/internal/service"},
	{"/internal/mcp", "/internal/hook", "/internal/server"},
	{"/internal/cli", "/cmd", "/examples", "/bench"},
}

func layerOf(pkg string) int {
	for ; ; pkg = pkg[:strings.LastIndexByte(pkg, '/')] {
		if i := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) }); i >= 0 {
			return i
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	const module = "github.com/cordon-run/cordon"
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		for _, path := range fields[1:] {
			imported, ours := strings.CutPrefix(path, module)
			switch {
			case path == "C":
				t.Errorf("%s uses cgo", fields[0])
			case pkg == "" && strings.Contains(path, "."):
				t.Errorf("the contract imports %s", path)
			case ours && layerOf(imported) > layerOf(pkg), pkg == "/runner" && strings.HasPrefix(imported, "/backend"):
				t.Errorf("%s imports %s", fields[0], path)
			}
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

// Go starts packages in the order of their names, and these two come last. A sandbox's first process would wait for most others.
func TestASandboxStartsBeforeTheSlowPackages(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "./internal/sandboxinit").Output()
	if deps := strings.Fields(string(out)); err != nil || slices.Contains(deps, "unique") || slices.Contains(deps, "weak") {
		t.Errorf("%v: sandboxinit depends on net/netip or the like: %s", err, deps)
	}
}

func TestOnlyTheFleetLinksNATS(t *testing.T) {
	for pkg, want := range map[string]bool{"./cmd/cordon": false, "./backend/worker": false, "./internal/fleet": true} {
		out, err := exec.Command("go", "list", "-deps", pkg).Output()
		if got := strings.Contains(string(out), "github.com/nats-io/"); err != nil || got != want {
			t.Errorf("%s links NATS: %v, %v", pkg, got, err)
		}
	}
}
