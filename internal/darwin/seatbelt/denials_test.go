//go:build unix

package seatbelt

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyWhatThePolicyExplainsIsADenial(t *testing.T) {
	home := fixture.New(t).Repo()
	home.Write("$HOME/.npm/x", "")
	home.Write("$HOME/.netrc", "")
	home.Sh("git init -q sub")
	listener, err := net.Listen("unix", home.Out+"/s")
	fixture.Must(t, err)
	defer listener.Close()
	view, err := viewOf(home, home.Policy())
	fixture.Must(t, err)
	for report, want := range map[string]string{
		"sh file-write-create $OUT/f":              "write outside-workspace $OUT/f",
		"sh file-write-create $OUT/f.lock":         "write outside-workspace $OUT",
		"rm file-write-unlink $OUT/old.txt":        "write outside-workspace $OUT/old.txt",
		"sh file-write-data $HOME/.npm/x":          "write outside-workspace $HOME/.npm/x",
		"sh file-write-create $WS/.mcp.json":       "write protected $WS/.mcp.json",
		"sh file-write-data $WS/sub/.git/config":   "write protected $WS/sub/.git/config",
		"git file-write-create $WS/.git/hooks/x":   "write protected $WS/.git/hooks/x",
		"mkdir file-write-create $HOME/.docker":    "write outside-workspace",
		"mv file-write-unlink $WS/.git":            "write protected",
		"sh file-write-create $HOME/.ssh/new":      "write hidden",
		"cat file-read-data $HOME/.ssh/id":         "read hidden $HOME/.ssh/id",
		"cp file-clone $HOME/.ssh/id":              "read hidden $HOME/.ssh/id",
		"curl network-outbound $OUT/s":             "socket host-socket $OUT/s",
		"nc network-outbound remote:*:443":         "connect network",
		"sh file-write-data $WS/a.txt":             "",
		"cat file-read-data $OUT/old.txt":          "",
		"cat file-read-data $HOME/.ssh/missing":    "",
		"sh file-write-create $OUT/missing/f":      "",
		"rmdir file-write-unlink $OUT":             "",
		"bash file-write-data $OUT":                "",
		"curl network-outbound $OUT/old.txt":       "",
		"pip file-read-data $HOME/.netrc":          "",
		"git file-write-create $OUT/xcrun_db-abc":  "",
		"sh file-write-create $WS/../out/f":        "",
		"sh mach-lookup com.apple.analyticsd":      "",
		"nc network-outbound remote:not a host:80": "",
	} {
		words := strings.SplitN(home.Expand(report), " ", 3)
		denials, result := view.Denials(""), &cordon.Result{}
		denials.Logged(Report{words[0], words[1], words[2], 1})
		denials.Fill(result)
		var got []string
		for _, d := range result.Denials {
			got = append(got, string(d.Op), string(d.Rule))
		}
		if grant := result.Elevation; grant != nil {
			got = slices.Concat(got, grant.Read, grant.Write, grant.Hosts, grant.Sockets)
		}
		if strings.Join(got, " ") != home.Expand(want) || result.Restricted != (want != "") {
			t.Errorf("%s: want %q, got %q", report, want, got)
		}
	}
}

func TestDenialsAreMergedCappedAndChosenByLevel(t *testing.T) {
	home := fixture.New(t)
	view, err := viewOf(home, home.Policy())
	fixture.Must(t, err)
	for level, want := range map[cordon.Observe][2]int{cordon.ObserveAll: {100, 1001}, cordon.ObserveWrites: {100, 1000}, cordon.ObserveOff: {}} {
		denials, result := view.Denials(level), &cordon.Result{}
		denials.Logged(Report{"cat", "file-read-data", home.Dir + "/.ssh/id", 1})
		denials.Logged(Report{"cat", "file-read-data", home.Dir + "/.ssh/id", 4})
		for i := range 1100 {
			denials.Refused("a.test:"+strconv.Itoa(i+1), "network")
		}
		denials.Fill(result)
		if [2]int{len(result.Denials), result.DenialsOmitted} != want || level == cordon.ObserveAll && result.Denials[0].Count != 5 {
			t.Errorf("%s: got %.300s", level, fixture.JSON(result))
		}
	}
}
