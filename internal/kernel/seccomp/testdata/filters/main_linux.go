// Command filters prints the filters of the architecture that it was built for.
package main

import (
	"encoding/json"
	"log"
	"os"
	"slices"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

func main() {
	with := func(rules ...[]seccomp.Rule) seccomp.Program {
		return seccomp.Compile(append(seccomp.Baseline(), slices.Concat(rules...)...))
	}
	if err := json.NewEncoder(os.Stdout).Encode(map[string]seccomp.Program{
		"baseline": with(),
		"connects": with(seccomp.NoUnixDatagrams(), notify.Filter(notify.Connects)),
		"writes":   with(notify.Filter(notify.Writes)),
		"reads":    with(notify.Filter(notify.Reads)),
		"walks":    with(notify.Filter(notify.Walks)),
		"no namespaces": with(seccomp.NoUnixDatagrams(), seccomp.WithoutNamespaces(), seccomp.NoSignalsByFile(),
			broker.LandlockFilter(true), notify.Filter(notify.Reads)),
	}); err != nil {
		log.Fatal(err)
	}
}
