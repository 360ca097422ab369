package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"
)

const natsVariable = "CORDON_NATS"

var natsFlags = []string{"nats", "nats-creds", "nats-ca", "nats-plaintext", "fleet"}

// NATS says how to reach a fleet. The URL can hold a password.
type NATS struct {
	URL, CredsFile, CAFile, Name string
	Plaintext                    bool
}

func (n *NATS) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&n.URL, "nats", "",
		"join the fleet at this NATS `URL`; put one with a password in "+natsVariable+" instead")
	flags.StringVar(&n.CredsFile, "nats-creds", "", "the `FILE` with the NATS user's credentials")
	flags.StringVar(&n.CAFile, "nats-ca", "", "the `FILE` with the certificates to trust for NATS, in PEM")
	flags.BoolVar(&n.Plaintext, "nats-plaintext", false, "allow NATS without TLS beyond the loopback")
	flags.StringVar(&n.Name, "fleet", "", "the fleet's `NAME`, where several share a NATS (default: cordon)")
}

// fromEnvironment also unsets the variable, so that nothing started from here inherits it.
// Call it after any hand-over to the second binary.
func (n *NATS) fromEnvironment() {
	n.URL = cmp.Or(n.URL, os.Getenv(natsVariable))
	_ = os.Unsetenv(natsVariable) // the name is valid
}
