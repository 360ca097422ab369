package main

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestTheExample(t *testing.T) {
	home := fixture.New(t)
	t.Chdir(home.Workspace)
	out, err := os.Create(home.Dir + "/printed")
	fixture.Must(t, err)
	defer out.Close()
	args, stdout := os.Args, os.Stdout
	os.Args, os.Stdout = []string{"embed", "cat a.txt; touch ~/out/f"}, out
	main()
	os.Args, os.Stdout = args, stdout
	if got, want := home.Sh("cat ~/printed"), home.Expand("a\nexit 1\nblocked: write \"$OUT/f\"\n"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
