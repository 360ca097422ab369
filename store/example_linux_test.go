package store_test

import (
	"context"
	"fmt"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

func ExampleStore_Runs() {
	ctx, state := context.Background(), store.DefaultDir()
	s := store.New(state, store.Options{})
	defer s.Close()
	r := &runner.Runner{Backend: local.New(state), Store: s}
	if _, err := r.Run(ctx, cordon.Command{Args: []string{"echo", "hello"}}, cordon.DefaultPolicy(".")); err != nil {
		fmt.Println(err)
		return
	}

	runs, err := s.Runs(ctx, 1)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(runs[0].Args, runs[0].Status)

	// A list leaves out the output.
	run, err := s.Run(ctx, runs[0].ID)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Print(run.Result.Stdout)
	// Output:
	// [echo hello] exited
	// hello
}
