package local

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// One standing grant can release several elevations, which then start together.
func TestAGrantedFileThatAppearsDuringTheStartIsWritable(t *testing.T) {
	h := fixture.New(t)
	file, policy := h.Out+"/f", h.Policy()
	policy.Files.Write = append(policy.Files.Write, file)
	prepared, err := New(h.State).Prepare(t.Context(), cordon.Shell("echo second >>"+file), policy)
	fixture.Must(t, err)
	defer prepared.Close()
	fixture.Must(t, os.WriteFile(file, []byte("first\n"), 0o600))
	result, err := prepared.Run(t.Context())
	fixture.Must(t, err)
	if content, _ := os.ReadFile(file); string(content) != "first\nsecond\n" {
		t.Errorf("the file has %q after %+v", content, result)
	}
}
