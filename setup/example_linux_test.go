package setup_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/setup"
)

func ExampleLoad() {
	ctx := context.Background()
	s, err := setup.Load(ctx, setup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()

	result, err := s.Runner.Run(ctx, cordon.Shell("echo hello; touch ~/outside"), s.Policy)
	if err != nil {
		fmt.Fprintln(os.Stderr, err) // a refusal: nothing ran
		return
	}
	fmt.Print(result.Stdout)
	for _, denial := range result.Denials {
		fmt.Println("blocked:", denial.Op, denial.Rule)
	}
	// Output:
	// hello
	// blocked: write outside-workspace
}

// A program links only the backends that it imports.
func ExampleOptions_newBackend() {
	s, err := setup.Load(context.Background(), setup.Options{
		NewBackend: func(stateDir string, settings setup.Backends) (cordon.Backend, error) {
			if settings.Name != "virtual" {
				return nil, fmt.Errorf("this program has no %s backend", settings.Name)
			}
			return virtual.New(stateDir, virtual.Options(settings.Virtual)), nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
}
