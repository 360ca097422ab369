package runner

import (
	"context"

	"github.com/cordon-run/cordon"
)

// hookedStep keeps an agent's shell text from starting a skill's script past its gates, whoever runs it again.
func (r *Runner) hookedStep(j *job) step {
	if !j.Policy.Hooked || j.Script != nil {
		return step{}
	}
	if _, isLocal := cordon.As[cordon.Resuming](r.Backend); !isLocal {
		return step{}
	}
	return step{
		check: func(context.Context) error {
			if r.ScriptGate == nil {
				return cordon.GatePolicy.Refuse("use `cordon elevate` or `cordon replay`",
					"an agent's hooked command can start skills' scripts, and this program cannot check those")
			}
			return nil
		},
		wrapBackend: func(inner cordon.Backend) cordon.Backend {
			policy := j.Policy // which has nothing that was approved for the text
			policy.Ask = false
			return r.ScriptGate(inner, policy)
		},
	}
}
