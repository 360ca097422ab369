package capture

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestTheEndIsTheWholeCharactersThatFit(t *testing.T) {
	home := fixture.New(t)
	property.Check(t, func(t *rapid.T) {
		whole := rapid.StringOf(rapid.RuneFrom([]rune("aé€😀\ufffd"))).Draw(t, "whole")
		unfinished := "😀"[:rapid.IntRange(0, 3).Draw(t, "unfinished")]
		limit := rapid.Int64Range(0, 20).Draw(t, "limit")
		want := whole
		for want != "" && (int64(len(want+unfinished)) > limit || !utf8.ValidString(want)) {
			want = want[1:]
		}
		home.Write("$WS/f", whole+unfinished)
		log, err := TailFile(home.Workspace, "f", limit)
		if got := FileEnd(whole+unfinished, limit); got != want || err != nil || log.Tail != want || log.Size != int64(len(whole+unfinished)) {
			t.Fatalf("got %q and %+v, %v, want %q", got, log, err, want)
		}
	})
}

func TestOnlyRegularLogsAreListedTopFirst(t *testing.T) {
	home := fixture.New(t)
	home.Sh(`mkdir -p a/Logs .git node_modules; touch z.log.1 a/b.LOG a/Logs/out catalog .git/x.log node_modules/x.log $OUT/x.log
		ln -s $OUT/x.log link.log; ln -s $OUT logs; mkfifo pipe.log`)
	var got []string
	listed, _ := ListLogs(home.Workspace)
	for _, log := range listed {
		got = append(got, log.Path)
	}
	if strings.Join(got, " ") != "z.log.1 a/b.LOG a/Logs/out" {
		t.Errorf("got %q", got)
	}
	for _, name := range []string{"link.log", "logs/x.log", "pipe.log", "a", "missing"} {
		if _, err := TailFile(home.Workspace, name, 10); err == nil {
			t.Errorf("%s was read", name)
		}
	}
}

func TestTheListIsBounded(t *testing.T) {
	home := fixture.New(t)
	for i := range maxListed + 1 {
		home.Write(fmt.Sprintf("$WS/%d.log", i), strings.Repeat("x", listedBytes+1))
	}
	if got, omitted := ListLogs(home.Workspace); omitted == 0 || len(got) != maxListed || len(got[0].Tail) != listedBytes {
		t.Errorf("got %d logs: %.80v", len(got), got)
	}
}
