// Cordon runs a command inside a boundary and names exactly what was blocked.
package main

import (
	"os"

	_ "github.com/cordon-run/cordon/cmd/cordon/internal/early"
	"github.com/cordon-run/cordon/internal/front/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
