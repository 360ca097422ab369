package skill

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
)

// Render returns what a run gave as text for a model, as the zero [runner.ModelText] does.
// Either argument may be nil.
func Render(result *cordon.Result, err error) string { return runner.ModelText{}.Render(result, err) }
