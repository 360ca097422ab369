package preview_test

import (
	"testing"
)

const twoTrees = "rm -rf ./*; mkdir -p A/in B/in; echo A | tee A/f A/g >A/in/f; echo precious | tee B/f >B/in/f"

func TestADirectorySwappedDuringTheRun(t *testing.T) {
	const swap = "mv A A.old; mv B A"
	onViews(t, views, func(r *rig) {
		for _, c := range []struct{ script, edit, name string }{
			{"echo more >>A/f", swap, "A/f"},
			{"echo more >>A/f", swap + "; touch A/later", "A/f"},
			{"sed -i s/A/x/ A/in/f", swap, "A/in/f"},
			{"echo more >>A/in/f", "rm -r A/in; mv B/in A", "A/in/f"},
			{"echo more >>A/in/f", "rm -r A; mkdir A; mv B/in A", "A/in/f"},
			{"rm A/in/f", swap, "A/in/f"},
			{"echo n >A/in/new", swap, "A/in/new"},
			{"mkdir C; echo n >C/f", "mv B C", "C/f"},
			{"echo more >>A/in/f", "cd ..; mv ws ws.old; mkdir ws; mv ws.old/B ws/A; rm -r ws.old", "A/in/f"},
		} {
			r.Sh(twoTrees)
			r.Log(c)
			r.refuses(r.Apply, r.meanwhile(c.script, c.edit), c.name)
		}
	})
}

func TestAFileDeletedDuringTheRunStaysDeleted(t *testing.T) {
	onViews(t, views, func(r *rig) {
		for _, c := range []struct{ script, edit, name string }{
			{"echo more >>A/f", "rm A/f", "A/f"},
			{"sed -i s/A/x/ A/f", "rm A/f", "A/f"},
			{"chmod +x A/f", "mv A/f A/renamed", "A/f"},
			{"echo more >>A/in/f", "rm -r A", "A"},
			{"echo n >A/in/new", "mv A/in A/out", "A/in"},
			{"mv A/f A/moved", "rm A/f", "A/f"},
			{"mv A/f B/f", "rm A/f", "A/f"},
			{"mv A C", "rm A/in/f", "A/in/f"},
		} {
			r.Sh(twoTrees)
			r.Log(c)
			r.refuses(r.Apply, r.meanwhile(c.script, c.edit), c.name)
		}
	})
}

func TestWorkBesideTheCommandsFilesIsNoConflict(t *testing.T) {
	onViews(t, views, func(r *rig) {
		r.Sh(twoTrees)
		const saves = "touch top A/other A/in/other; sed -i s/A/mine/ A/g; mv B B.old; mkdir build; touch build/mine"
		r.does(r.Apply, r.meanwhile("echo more >>A/in/f; echo n >A/new; mkdir build; echo b >build/theirs", saves))
		r.check(r.Sh("cat A/in/f A/new A/g build/*") == "A\nmore\nn\nmine\nb\n", r.tree())
		r.does(r.Apply, r.meanwhile("rm A/g; echo again >>A/new", "rm A/g"))
		r.check(r.Sh("test ! -e A/g; cat A/new") == "n\nagain\n", r.tree())
	})
}
