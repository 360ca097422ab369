package runner

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/store"
)

func TestEveryMethodOfAnIncompleteRunnerSaysWhatIsMissing(t *testing.T) {
	_, backend, _ := setUp(t)
	for _, c := range []struct {
		runner *Runner
		want   string
	}{
		{nil, "is nil"},
		{&Runner{Backend: backend}, "no Store"},
		{&Runner{Backend: backend, Store: &store.Store{}}, "no Store"},
	} {
		for method, call := range reflect.ValueOf(c.runner).Methods() {
			var args []reflect.Value
			for in := range call.Type().Ins() {
				switch in {
				case reflect.TypeFor[context.Context]():
					args = append(args, reflect.ValueOf(t.Context()))
				case reflect.TypeFor[*cordon.Refusal]():
					args = append(args, reflect.ValueOf(&cordon.Refusal{}))
				default:
					args = append(args, reflect.Zero(in))
				}
			}
			out := call.Call(args)
			if err, _ := out[len(out)-1].Interface().(error); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q", method.Name, err, c.want)
			}
		}
	}
}

func TestARunnerNeedsABackendOnlyToRun(t *testing.T) {
	home, _, r := setUp(t)
	r.Backend = nil
	if _, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy()); !errors.Is(err, errNoBackend) {
		t.Errorf("a run: got %v", err)
	}
	if _, err := r.Waiting(t.Context()); err != nil {
		t.Errorf("listing requests: got %v", err)
	}
}
