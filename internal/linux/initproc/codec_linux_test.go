package initproc

import (
	"fmt"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestAPlanArrivesAsItWasSent(t *testing.T) {
	type whole struct {
		Plan
		Command
	}
	property.Check(t, func(t *rapid.T) {
		sent := rapid.Make[whole]().Draw(t, "plan")
		sent.Args = append(sent.Args, string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		var got whole
		rest := decode(string(encode(nil, reflect.ValueOf(sent))), reflect.ValueOf(&got).Elem())
		if rest != "" || fmt.Sprint(got) != fmt.Sprint(sent) {
			t.Fatalf("got %v", got)
		}
	})
}
