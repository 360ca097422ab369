package paths

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func drivePath(t *rapid.T, label string) string {
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "é", "ı", "a b"}), 0, 3).Draw(t, label)
	return rapid.SampledFrom([]string{"C:/", "D:/"}).Draw(t, "drive") + strings.Join(names, "/")
}

func TestWithinIsTheChainOfParentsInAnySpelling(t *testing.T) {
	respell := strings.NewReplacer("/", `\`, "a", "A", "é", "É", "C", "c").Replace
	property.Check(t, func(t *rapid.T) {
		path, dir, want := drivePath(t, "path"), drivePath(t, "dir"), false
		for at := path; at != "/"; at = driveParent(at) {
			want = want || at == dir
		}
		if driveWithin(respell(path), dir) != want || driveWithin(path, respell(dir)) != want || !driveWithin(path, "/") {
			t.Fatalf("%s within %s: want %v", path, dir, want)
		}
		if len(fold(path)) != len(path) || driveUnrooted(driveRooted(path)) != path || driveRooted(path)[0] != '/' {
			t.Fatalf("%s has the key %s and the place %s", path, fold(path), driveRooted(path))
		}
	})
}

func TestResolvingOnDrives(t *testing.T) {
	disk := map[string]entry{
		"C:/USERS": {name: "Users"}, "C:/PROGRA~1": {name: "Program Files"}, "S:/": {target: "C:/Users"},
		"C:/USERS/J": {name: "j", target: `D:\far`}, "C:/USERS/UP": {name: "up", target: `..\x`},
		"C:/USERS/TOP": {name: "top", target: `\x`}, "C:/NET": {name: "net", target: `\\server\share`}, "C:/LOOP": {target: "loop"},
	}
	look := func(path string) entry {
		if !OnDrive(path) {
			t.Errorf("looked at %s", path)
		}
		return disk[fold(path)]
	}
	var r Resolver
	for _, c := range [][2]string{
		{`c:\users\New`, "C:/Users/New"}, {`C:/USERS/NEW/f`, "C:/Users/New/f"}, {`\\?\C:\progra~1\..\..\progra~1`, "C:/Program Files"},
		{`s:\J\f`, "D:/far/f"}, {`C:\Users\j\..`, "C:/Users"}, {"C:/Users/up/f", "C:/x/f"}, {"C:/Users/top", "C:/x"},
		{"C:/net/f", "//server/share/f"}, {"/etc/../tmp", "/tmp"}, {"/", "/"}, {`c:\`, "C:/"}, {"C:/loop", ""},
	} {
		if got, _, err := r.resolveDrives(c[0], look); got != c[1] || (err != nil) != (c[1] == "") {
			t.Errorf("%s: got %q and %v", c[0], got, err)
		}
	}
}

func TestNamesThatWindowsTakesForOthers(t *testing.T) {
	for name, want := range map[string]bool{
		".mcp.json.": true, ".envrc /a": true, ".envrc::$DATA": true, "VSCODE~1/tasks.json": true, "MCP~12.JSO": true, `a\b`: true,
		".": false, "a/b.txt": false, "notes~": false, "a-long-name~1": false, "v1.2": false,
	} {
		if driveAmbiguous(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}
