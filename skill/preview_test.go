package skill

import (
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
)

func TestRenderSaysThatARunWasAPreview(t *testing.T) {
	result := &cordon.Result{ID: "abc", Preview: &cordon.Preview{Added: 1, Expires: time.Unix(1, 0)}}
	if text := Render(result, nil); !strings.Contains(text, "preview") || !strings.Contains(text, "cordon apply abc") {
		t.Error(text)
	}
}
