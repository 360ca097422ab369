package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAPipeInPlaceOfTheResultsFolderIsRefused(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	cordon, err := exec.LookPath("cordon")
	fixture.Must(t, err)
	out := home.Sh(`mkdir folder; mkfifo pipe; for dir in folder pipe; do timeout 60 ` + cordon + ` run --result $dir/r -- true 2>/dev/null && echo 0 || echo $?; done`)
	if got := strings.Join(strings.Fields(out), " "); got != "0 125" {
		t.Errorf("got the statuses %s", got)
	}
}
