package boundary

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/spread"
)

// planFileReads has Landlock guard the hidden places too. That takes a broker that sees opens, for what comes late.
func (t *namespaces) planFileReads(plan *initproc.Plan) error {
	// An unlisted place that is granted in place is mounted where no rule reaches.
	if t.scope < notify.Reads || plan.Mounts.EmptyRoot && t.asks() {
		return nil
	}
	// A preview's layer has other inodes than the host's directory, also where it is read-only.
	whole := append(t.aroundGrantedPrograms(), t.layerPaths()...)
	t.spread = spread.New(t.rules, spread.Options{Whole: whole, Asks: t.asks()})
	if t.spread == nil {
		return nil
	}
	if t.asks() {
		if err := t.makeSpares(); err != nil {
			return fmt.Errorf("prepare for grants of new directories: %w", err)
		}
	}
	reads := t.spread.Rules()
	for _, step := range plan.Mounts.Steps {
		// Such as a masked copy, whose mount leads past the rule of the host's file.
		if step.Kind == mounts.Bind && step.Source != step.Target {
			reads.OnHost = append(reads.OnHost, step.Source)
		}
	}
	plan.Landlock.FileReads = reads
	// These runs last long or get new places, and so meet late files in every way.
	if t.asks() || t.spec.Agent != nil {
		t.scope = notify.Walks
	}
	return nil
}

func (t *namespaces) makeSpares() error {
	dir, err := t.dirs.ForRun()
	if err != nil {
		return err
	}
	return t.spread.MakeSpares(dir)
}

// aroundGrantedPrograms returns the directories in which the command may put programs under a granted name.
// It must be able to run what it then puts there. An agent does that through its shell, in another run.
func (t *namespaces) aroundGrantedPrograms() (dirs []string) {
	if t.spec.Agent != nil {
		return nil
	}
	for _, node := range t.rules.Nodes {
		if !t.rules.Entry(node.Path) || isPlainData(node.Path) {
			continue
		}
		dir := paths.Parent(node.Path)
		for !paths.IsDir(dir) {
			dir = paths.Parent(dir)
		}
		dirs = append(dirs, dir)
	}
	return dirs
}

// isPlainData reports whether a file is there, and is neither a directory nor a program.
func isPlainData(path string) bool {
	stamp := paths.StampOf(path)
	isProgram := stamp.Is(unix.S_IFREG) && stamp.Mode&0o111 != 0
	return stamp.Exists() && !stamp.Is(unix.S_IFDIR) && !isProgram
}
