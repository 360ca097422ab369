package sandboxinit

import (
	"fmt"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/property"
)

func TestAPlanArrivesAsItWasSent(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		sent := rapid.Make[Plan]().Draw(t, "plan")
		sent.Args = append(sent.Args, string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		var got Plan
		rest := decode(string(encode(nil, reflect.ValueOf(sent))), reflect.ValueOf(&got).Elem())
		if rest != "" || fmt.Sprint(got) != fmt.Sprint(sent) {
			t.Fatalf("got %v", got)
		}
	})
}
