//go:build !linux && !darwin && !windows

package local

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
)

func (*backend) Prepare(context.Context, cordon.Command, cordon.Policy) (cordon.Prepared, error) {
	system := hostcheck.Kernel()[0]
	return nil, cordon.RefuseHost(system.Hint, "%s", system.Detail)
}
