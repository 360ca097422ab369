// Embed runs shell text confined to the current folder, and prints what was blocked.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

func main() {
	state := store.DefaultDir()
	r := runner.Runner{Backend: local.New(state), Store: store.New(state, store.Options{})}

	result, err := r.Run(context.Background(), cordon.Shell(strings.Join(os.Args[1:], " ")), cordon.DefaultPolicy("."))
	if err != nil {
		log.Fatal(err) // a refusal: nothing ran
	}
	fmt.Printf("%sexit %d\n", result.Stdout, result.ExitCode)
	for _, denial := range result.Denials {
		fmt.Printf("blocked: %s %q\n", denial.Op, denial.Target)
	}
}
