package main

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// install puts the programs in the workspace, where a command could otherwise change them.
func (w *world) install(names ...string) {
	w.t.Helper()
	fixture.Must(w.t, os.Mkdir(w.Workspace+"/bin", 0o755))
	for _, name := range names {
		fixture.Must(w.t, os.Link(bin+"/cordon", w.Workspace+"/bin/"+name))
	}
	w.program = w.Workspace + "/bin/" + names[0]
}

func TestTheFullBinaryIsFoundOnlyBesideTheRealPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.install("cordon")
	w.env = append(w.env, "PATH="+bin+":"+fixture.Path())
	out, err := w.try("mcp")
	check(t, err != nil, out)
	contains(t, out, w.Workspace+"/bin/cordon-full is missing", "go build -o DIR/ ./cmd/...")
	contains(t, w.cordon("mcp", "--help"), "--listen")

	w.Sh("ln -s " + bin + "/cordon-full bin/")
	out, _ = w.try("mcp")
	contains(t, out, "not a regular file")

	w.Sh("ln -s " + bin + "/cordon $OUT/link")
	w.program = w.Out + "/link"
	contains(t, w.connect(usual, nil).run("echo served").Stdout, "served")
}

func TestACommandCannotPlantTheFullBinary(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.install("cordon")
	w.cordon("run", "-c", "echo x >bin/other")
	for _, text := range []string{"echo x >bin/cordon-full", "mv bin/other bin/cordon-full", "ln -s other bin/cordon-full", "mv bin old && mkdir bin && echo x >bin/cordon-full"} {
		result := printed[cordon.Result](w, "run", "-c", text)
		_, err := os.Lstat(w.Workspace + "/bin/cordon-full")
		check(t, os.IsNotExist(err) && result.Restricted && result.Elevation == nil, result)
	}
	w.cordon("run", "--observe", "off", "-c", "echo x >bin/cordon-full; true")
	w.holds("$WS/bin/cordon-full", "")
}

func TestTheServerLocksBothBinaries(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{{"cordon", "cordon-full"}, {"renamed", "cordon-full"}, {"cordon-full"}} {
		t.Run(names[0], func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.install(names...)
			c := w.connect(usual, nil)
			for _, name := range append(names, "cordon") {
				a := c.run("echo x >bin/new && mv bin/new bin/" + name)
				check(t, a.ExitCode != 0 && a.Restricted && a.Elevation == nil, a.raw)
			}
			check(t, c.run("mv bin/new bin/other").ExitCode == 0, "the control")
		})
	}
}
