package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAnElevationNeedsTheFirstRunsInput(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.command("run", "--json", "-c", "cat >copy; touch "+w.Out+"/new")
	first.Stdin = strings.NewReader("data")
	printed, _ := first.Output()
	var result cordon.Result
	fixture.Must(t, json.Unmarshal(printed, &result))

	out, err := w.try("elevate", result.ID, "--yes")
	if err == nil || !strings.Contains(out, "standard input") || w.Sh("cat copy") != "data" {
		t.Errorf("want a refusal and the file as it was, got %s", out)
	}
	again := w.command("elevate", result.ID, "--yes")
	again.Stdin = strings.NewReader("data")
	fixture.Must(t, again.Run())
	w.Sh("test -e $OUT/new; test $(cat copy) = data")
}
