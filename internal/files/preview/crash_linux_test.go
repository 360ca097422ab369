package preview_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 6 && os.Args[1] == "victim" {
		victim(os.Args[2], os.Args[3], os.Args[4], os.Args[5])
	}
	if len(os.Args) == 6 && os.Args[1] == "killed" {
		killed(os.Args[2], os.Args[3], os.Args[4], os.Args[5])
	}
	os.Exit(m.Run())
}

// victim kills itself before a step.
func victim(state, run, action, step string) {
	s := preview.NewStore(context.Background(), trail.New(state, trail.Options{}), nil)
	left, _ := strconv.Atoi(step)
	s.OnStep(func(string) error {
		if left--; left < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		return nil
	})
	fmt.Println(perform(s, run, action))
	syscall.Exit(1)
}

func perform(s *preview.Store, run, action string) (err error) {
	switch action {
	case "tidy":
		_, err = s.Tidy()
	case "saved":
		err = undoSaved(s, run)
	default:
		_, err = s.Apply(context.Background(), preview.Order{Run: run, Undo: action == "undo"})
	}
	return err
}

// A crash is a preview with each kind of change, that is brought back to the start for every trial.
type crash struct {
	*rig
	review runner.Review
	action string
	// from and to are the trees before and after the action, and steps are its own.
	from, to string
	steps    []string
}

func eachAction(t *testing.T, test func(*crash)) {
	t.Helper()
	for _, action := range []string{"apply", "undo"} {
		t.Run(action, func(t *testing.T) {
			c := &crash{rig: newRig(t, overlay), action: action}
			c.Sh("mkdir gone shut; echo g >gone/g; echo s >shut/s; chmod 555 shut")
			c.Repo()
			c.review = c.preview("echo b >a.txt; rm -r gone; mkdir new; ln -s .. new/l; chmod 700 shut; rm shut/s; mkdir shut/s; chmod 500 shut")
			if action == "undo" {
				c.does(c.Apply, c.review)
			}
			c.from = c.tree()
			s := c.previews()
			s.OnStep(func(what string) error { c.steps = append(c.steps, what); return nil })
			fixture.Must(t, perform(s, c.review.Run, action))
			c.to = c.tree()
			c.reverse()
			test(c)
		})
	}
}

func (c *crash) reverse() {
	c.Helper()
	c.does(map[string]action{"apply": c.Undo, "undo": c.Apply}[c.action], c.review)
	c.is(c.from)
}

// kill reports whether there was such a step.
func (c *crash) kill(action string, step int) bool {
	c.Helper()
	self, err := os.Executable()
	fixture.Must(c, err)
	cmd := exec.Command(self, "victim", c.State, c.review.Run, action, strconv.Itoa(step))
	out, _ := cmd.CombinedOutput()
	killed := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	c.check(killed || string(out) == "<nil>\n", string(out))
	return killed
}

// commit is the step after which the action is made.
func (c *crash) commit() int { return slices.Index(c.steps, "enter swapped") }

// settles wants the next command to leave one tree or the other, and the trail to say which.
func (c *crash) settles(made bool) {
	c.Helper()
	fixture.Must(c, perform(c.previews(), "", "tidy"))
	events := append([]string{"none"}, c.events(c.review.Run)...)
	last := events[len(events)-1]
	if made {
		c.is(c.to)
		c.check(last == c.action+" done", last)
		c.reverse()
	} else {
		c.is(c.from)
		c.check(last != c.action+" done" && last != c.action+" begun", last)
	}
}

func TestAKillAtAnyStep(t *testing.T) {
	eachAction(t, func(c *crash) {
		for step, what := range c.steps {
			c.Log(step, what)
			c.check(c.kill(c.action, step), "it lived")
			c.settles(step > c.commit())
		}
		c.check(!c.kill(c.action, len(c.steps)), "a step is left out")
		c.settles(true)
	})
}

func TestAKillAtAnyStepOfTheRecovery(t *testing.T) {
	eachAction(t, func(c *crash) {
		// With the most to roll back, and the most to finish.
		for _, first := range []int{c.commit(), c.commit() + 1} {
			for step, more := 0, true; more; step++ {
				c.Log(first, step)
				c.check(c.kill(c.action, first), "it lived")
				more = c.kill("tidy", step)
				c.settles(first > c.commit())
			}
		}
	})
}

func TestAnErrorAtAnyStep(t *testing.T) {
	eachAction(t, func(c *crash) {
		for step, what := range c.steps {
			for _, lasting := range []bool{false, true} {
				c.Log(step, what, lasting)
				s, count := c.previews(), -1
				s.OnStep(func(string) error {
					if count++; count == step || lasting && count > step {
						return syscall.EIO
					}
					return nil
				})
				err := perform(s, c.review.Run, c.action)
				c.check(step > c.commit() || errors.Is(err, syscall.EIO), fmt.Sprint(err))
				if step <= c.commit() && !lasting {
					c.is(c.from)
				}
				c.settles(step > c.commit())
			}
		}
	})
}

func TestGitCleanAfterACrashLosesNothing(t *testing.T) {
	r := newRig(t, overlay)
	r.Sh("mkdir gone; echo g >gone/g; echo z >z")
	r.Repo()
	c := &crash{rig: r, action: "apply", from: r.tree(), review: r.preview("echo b >a.txt; rm -r gone; echo n >new; echo y >z")}
	for step := 0; ; step++ {
		c.check(c.kill("apply", step), "it lived")
		if c.Sh("ls ~/state/previews/*/*/ | grep -c swapped || true") == "1\n" {
			return
		}
		c.Sh("git clean -fdq")
		c.settles(false)
	}
}

func TestEditsAfterACrashAreKept(t *testing.T) {
	eachAction(t, func(c *crash) {
		c.kill(c.action, c.commit())
		c.Sh("echo mine >>a.txt; echo other >other")
		recovered, err := c.previews().Tidy()
		fixture.Must(c, err)
		c.check(len(recovered) == 1 && len(recovered[0].Left) == 1 && recovered[0].Outcome == trail.PreviewRolledBack, recovered)
		c.Sh("grep -q mine " + recovered[0].Left[0] + "; rm other a.txt.conflict-*")
		c.is(c.from)
	})
}

func TestAnEditWhileItIsAppliedIsKept(t *testing.T) {
	for _, edit := range []string{"echo mine >>a.txt", "echo mine >new", "echo mine >z/more"} {
		r := newRig(t, overlay)
		r.Write("$WS/z/z", "z")
		review, s, want := r.preview("echo b >a.txt; echo n >new; rm -r z"), r.previews(), r.Dir+"/want"
		r.Sh("cp -a . ~/want; cd ~/want; " + edit)
		dropped := false
		s.OnStep(func(what string) error {
			if what == "enter swapping" {
				r.Sh(edit)
			}
			// The rolling back is then done twice.
			if what == "drop the undo" && !dropped {
				dropped = true
				return syscall.EIO
			}
			return nil
		})
		r.refusal(perform(s, review.Run, "apply"), "changed since")
		r.is(tree(want))
	}
}

func TestNoRecordNoApply(t *testing.T) {
	r := newRig(t, overlay)
	old, review, s := r.tree(), r.preview("echo b >a.txt"), r.previews()
	s.Record = func(string, trail.PreviewEvent) error { return syscall.ENOSPC }
	r.check(errors.Is(perform(s, review.Run, "apply"), syscall.ENOSPC), "it was applied")
	r.is(old)
	list, err := s.List()
	r.check(err == nil && list[0].State == "open", list)
	r.does(r.Apply, review)
}

// TestAFullDisk starts itself again in namespaces where it can mount a small one.
func TestAFullDisk(t *testing.T) {
	const inside = "CORDON_TEST_MAY_MOUNT"
	if os.Getenv(inside) == "" {
		self, err := os.Executable()
		fixture.Must(t, err)
		cmd := exec.Command(self, "-test.run=^TestAFullDisk$")
		cmd.Env = append(os.Environ(), inside+"=1", "GORACE=atexit_sleep_ms=0")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	for _, disk := range []string{"ws", "state"} {
		t.Run(disk, func(t *testing.T) {
			r := newRig(t, mounted)
			dir := r.Dir + "/" + disk
			fixture.Must(t, errors.Join(os.MkdirAll(dir, 0o700), syscall.Mount("small", dir, "tmpfs", 0, "size=4m,mode=700")))
			t.Cleanup(func() { fixture.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
			r.Sh("echo a >a.txt; seq 9000 >gone")
			review := r.preview("echo b >a.txt; rm gone; mkdir new; seq 2 9000 >new/big")
			for _, action := range []string{"apply", "undo"} {
				from, failures := r.tree(), 0
				// With a little more room each time, until it is enough.
				for room := 0; ; room += 12 {
					r.Sh(fmt.Sprintf("cat /dev/zero >%s/filler 2>/dev/null || truncate -s -%dK %[1]s/filler", dir, room))
					err := perform(r.previews(), review.Run, action)
					r.Sh("rm " + dir + "/filler")
					fixture.Must(t, perform(r.previews(), "", "tidy"))
					if err == nil || strings.Contains(err.Error(), "the changes are made") {
						break
					}
					r.is(from)
					failures++
					r.check(room < 1000, err.Error())
				}
				events := r.events(review.Run)
				r.check(failures > 0 && events[len(events)-1] == action+" done", events)
				r.Sh(map[string]string{"apply": "seq 2 9000 | cmp new/big; test $(ls -A | wc -l) = 2", "undo": "seq 9000 | cmp gone; test $(ls -A | wc -l) = 2"}[action])
			}
		})
	}
}
