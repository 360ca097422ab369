// Command filters prints the filters of the architecture that it was built for.
package main

import (
	"encoding/json"
	"log"
	"os"
	"slices"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/observer"
)

func main() {
	with := func(rules ...[]seccomp.Rule) seccomp.Program {
		return seccomp.Compile(append(seccomp.Baseline(), slices.Concat(rules...)...))
	}
	if err := json.NewEncoder(os.Stdout).Encode(map[string]seccomp.Program{
		"baseline": with(),
		"connects": with(seccomp.NoUnixDatagrams(), observer.Filter(observer.Connects)),
		"writes":   with(observer.Filter(observer.Writes)),
		"reads":    with(observer.Filter(observer.Reads)),
		"walks":    with(observer.Filter(observer.Walks)),
		"no namespaces": with(seccomp.NoUnixDatagrams(), seccomp.WithoutNamespaces(), seccomp.NoSignalsByFile(),
			observer.BareFilter(true), observer.Filter(observer.Reads)),
	}); err != nil {
		log.Fatal(err)
	}
}
