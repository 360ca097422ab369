package main

import (
	"os"
	"strings"
	"testing"
)

const (
	goOn     = "Let it go on with this grant? [y/N]"
	onceMore = "Run it once more with this grant? [y/N]"
)

func TestYesLetsTheSameProcessGoOn(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run -c 'echo once >>count; echo x >~/out/f; echo went on; read line; echo got $line'; echo status $?`)
	s.see("\x1b[33mcordon:", "is blocked, and waits", "write $OUT/f", goOn)
	s.Sh("test ! -e $OUT/f")
	s.enter("y")
	s.see("went on")
	s.enter("keys")
	s.see("got keys", "status 0")
	s.Sh(`test "$(cat count $OUT/f)" = "$(printf 'once\nx')"`)
	s.enter("echo runs $(cordon runs --json | jq length), grants $(cordon grants --json | jq length)")
	s.see("runs 1, grants 0")
}

func TestAnythingButYesIsANo(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	for _, answer := range []string{"", "n", "yes please", "w soon"} {
		s.enter(`cordon run -c 'echo x >~/out/f; echo refused; read line; echo got $line'; echo status $?`)
		s.see(goOn)
		s.enter(answer)
		if said := s.see("refused"); strings.Contains(said, "taken as a no") != (len(answer) > 1) {
			t.Errorf("after %q: %q", answer, said)
		}
		s.enter("keys")
		s.see("got keys", "cordon elevate", "status 0", "ready> ")
		s.Sh("test ! -e $OUT/f")
	}
}

func TestInterruptingThePromptEndsTheCommand(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`stty -g >~/before; cordon run -c 'echo x >~/out/f; sleep 600'; echo status $?`)
	s.see(goOn)
	s.press("\x03")
	s.see("status 130", "ready> ")
	s.enter("stty -g >~/after; cordon approvals")
	s.see("no request is waiting")
	s.Sh("test ! -e $OUT/f; cmp ~/before ~/after")
}

func TestAnAnswerCanBeNarrowerOrLastLonger(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run -c 'echo x >~/out/f; echo x >~/out/g'; echo status $?`)
	s.see("o allows only write $OUT/f", goOn)
	s.enter("o")
	s.see("write $OUT/g", goOn)
	s.enter("w 30m")
	s.see("cordon grants revoke", "status 0")
	s.enter(`cordon run -- touch ~/out/h; echo status $?`)
	s.see("status 0")
	s.Sh("cd $OUT; ls f g h")
	s.enter(`echo $(cordon grants --json | jq '.[0] | [.expires, .time | .[:19] + "Z" | fromdate] | (.[0] - .[1]) / 600 | round * 10') minutes`)
	s.see("30 minutes")
}

func TestAnAnswerFromElsewhereEndsThePrompt(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run -c 'echo x >~/out/f; echo on again; read line; echo got $line.'; echo status $?`)
	s.see(goOn)
	s.press("half typed")
	s.see("half typed")
	s.Sh("PATH=" + os.Getenv("PATH") + "; cordon approve $(cordon approvals --json | jq -r '.[0].id')")
	s.see("approved by", "on again")
	s.enter("keys")
	s.see("got keys.", "status 0")
	s.Sh("test -s $OUT/f")
}

func TestAPromptThatRunsOutSaysSo(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run --ask-timeout 500ms -c 'echo x >~/out/f'; echo status $?`)
	s.see("no answer came within 500ms", "cordon elevate", "status 1")
}

func TestWhatCannotGoOnInPlaceRunsAgainAndSaysSo(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter(`cordon run -c 'echo run >>count; cd ~/out; mkfifo p'; echo status $?`)
	s.see(goOn)
	s.enter("y")
	s.see("has to run again", "already changed  count", onceMore)
	s.enter("y")
	s.see("status 0")
	s.Sh("test -p $OUT/p; test $(wc -l <count) = 1")
}

func TestAskingCanBeTurnedOffAndTypingAheadIsNoAnswer(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.enter("cordon run --ask=false -c 'echo x >~/out/f'")
	s.see("cordon elevate ")
	id := strings.TrimSpace(s.see("ready> "))
	s.press("cordon elevate " + id + "\ny\n")
	s.see(onceMore)
	s.enter("n")
	s.see("not approved", "ready> ")
	s.Sh("test ! -e $OUT/f")
	s.enter("cordon elevate " + id + "; echo status $?")
	s.see(onceMore)
	s.enter("y")
	s.see("status 0")
	s.Sh("test -s $OUT/f")
}
