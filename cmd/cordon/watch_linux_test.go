package main

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// elsewhere runs shell text away from the screen, with cordon on its PATH.
func (s *screen) elsewhere(script string) {
	s.Helper()
	s.Sh("export PATH=" + os.Getenv("PATH") + "; " + script)
}

// block starts a command that waits to write in a new folder, and leaves its exit status in ~/NAME.status.
func (s *screen) block(name, prefix string) {
	s.Helper()
	s.elsewhere(strings.ReplaceAll("mkdir ~/NAME; ("+prefix+" cordon run --ask --ask-timeout 1m -- touch ~/NAME/f "+
		"&& s=0 || s=$?; echo $s >~/NAME.status) </dev/null >/dev/null 2>&1 &", "NAME", name))
}

func (s *screen) ends(name, status string) {
	s.Helper()
	var got []byte
	fixture.Await(s, name, func() bool {
		got, _ = os.ReadFile(s.Dir + "/" + name + ".status")
		return len(got) > 0
	})
	if string(got) != status+"\n" {
		s.Errorf("%s exited %s", name, got)
	}
}

func TestWatchingNeverTakesAnAnswerForAnotherRequest(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.Home.Write("$HOME/.config/cordon/config.toml", `approval.notify = ["/bin/sh", "-c", "touch ~/told"]`)
	s.enter("cordon approvals --watch; echo status $?")
	s.see("watching for requests")
	s.block("a", "")
	s.see("write $HOME/a", goOn)
	s.block("b", "")
	s.elsewhere("cordon deny $(cordon approvals --json | jq -r '.[0].id')")
	s.see("it was denied by", "write $HOME/b", "Press Enter")
	s.enter("y") // meant for a
	s.see(goOn)
	s.enter("what")
	s.see("not one of the answers", goOn)
	s.enter("n")
	s.ends("a", "1")
	s.ends("b", "1")

	s.block("c", "")
	s.see("write $HOME/c", goOn)
	s.enter("y")
	s.ends("c", "0")
	s.Sh("test ! -e ~/told")
	s.press("\x03")
	s.see("status 0")

	s.block("d", "")
	fixture.Await(t, "a notification", func() bool { return strings.Contains(s.Sh("ls ~"), "told") })
	s.elsewhere("cordon deny $(cordon approvals --json | jq -r '.[0].id')")
	s.ends("d", "1")
}

func TestAPopupAsksUnderTmux(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	t.Cleanup(func() { s.Sh("tmux -S ~/tmux kill-server || true") })
	s.enter("tmux -S ~/tmux -f /dev/null new-session sh -c 'echo in-$((1+1)); exec cat'")
	s.see("in-2")
	s.block("a", "TMUX=~/tmux,1,0")
	s.see("blocked,")
	s.block("b", "TMUX=~/tmux,1,0")
	s.press("y\r") // meant for the program underneath
	s.see("[y/N]")
	s.press("n\r")
	s.ends("a", "1")

	s.see("$HOME/b", "[y/N]")
	s.press("y\r")
	s.ends("b", "0")
}
