//go:build unix

package seatbelt

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func entry(process int, message string) string {
	return fixture.JSON(map[string]any{
		"processID": process, "senderImagePath": "/System/Library/Extensions/Sandbox.kext/Contents/MacOS/Sandbox", "eventMessage": message,
	})
}

func TestParse(t *testing.T) {
	for message, want := range map[string]Report{
		"Sandbox: cat(7) deny(1) file-read-data /a b\ntag":                           {"cat", "file-read-data", "/a b", 1},
		"Sandbox: Helper (GPU)(7) deny(1) file-write-create /a\nother\ntag":          {"Helper (GPU)", "file-write-create", "/a\nother", 1},
		"12 duplicate reports for Sandbox: nc(7) deny(1) network-outbound *:80\ntag": {"nc", "network-outbound", "*:80", 12},
		"1 duplicate report for Sandbox: sh(7) deny(1) job-creation\ntag":            {"sh", "job-creation", "", 1},
	} {
		if got, tag, _ := parse([]byte(entry(0, message))); got != want || tag != "tag" {
			t.Errorf("%q: got %+v and %q", message, got, tag)
		}
	}
	const report = "Sandbox: cat(7) deny(1) file-read-data /a\ntag"
	for _, line := range []string{
		"", "null", `Filtering the log data using "tag"`, entry(7, report), strings.Replace(entry(0, report), "/Sandbox\"", "/Other\"", 1),
		strings.Replace(entry(0, report), "processID", "other", 1), entry(0, strings.TrimSuffix(report, "\ntag")), entry(0, "said "+report),
	} {
		if got, _, ok := parse([]byte(line)); ok {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}

func TestWatchWaitsForALateLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines, log := io.Pipe()
		defer log.Close()
		listening, lag := time.Now().Add(time.Second), 700*time.Millisecond
		report := func(target, tag string, after time.Duration) {
			if time.Now().After(listening) {
				time.AfterFunc(after, func() { _, _ = fmt.Fprintln(log, entry(0, "Sandbox: x(1) deny(1) file-read-data "+target+"\n"+tag)) })
			}
		}
		found := make(chan string, 10)
		w := NewWatch(lines, "tag", func(_ context.Context, tag string) { report("/mark", tag, lag) }, func(r Report) { found <- r.Target })
		if !w.CatchUp(t.Context()) {
			t.Fatal("the log did not start")
		}
		// The first round's marks are still on their way, and must not pass for the second's.
		report("/late", "tag", lag)
		report("/overtaken", "tag", lag+stragglers/2)
		report("/foreign\ntag", "tagged", lag)
		if !w.Finish(t.Context()) {
			t.Fatal("the log did not catch up")
		}
		if len(found) != 2 || !slices.Equal([]string{<-found, <-found}, []string{"/late", "/overtaken"}) {
			t.Error("want this run's two reports")
		}
	})
}

func TestWatchGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines, log := io.Pipe()
		w := NewWatch(lines, "tag", func(context.Context, string) {}, nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if w.Finish(ctx) {
			t.Error("a silent log caught up")
		}
		if _ = log.Close(); w.CatchUp(t.Context()) {
			t.Error("a log that has ended caught up")
		}
	})
}
