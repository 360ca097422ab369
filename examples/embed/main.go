// Embed runs shell text confined to the current directory, under the person's config, and prints what was blocked.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/setup"
)

func main() {
	if err := run(context.Background(), strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, text string) error {
	s, err := setup.Load(ctx, setup.Options{})
	if err != nil {
		return err
	}
	defer s.Close()

	result, err := s.Runner.Run(ctx, cordon.Shell(text), s.Policy)
	if err != nil {
		return err // a refusal: nothing ran
	}
	fmt.Printf("%sexit %d\n", result.Stdout, result.ExitCode)
	for _, denial := range result.Denials {
		fmt.Printf("blocked: %s %q\n", denial.Op, denial.Target)
	}
	return nil
}
