package server_test

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

var update = flag.Bool("update", false, "write docs/openapi.json anew")

// Every answer in every other test is held to this document too.
func TestTheDocumentIsTheHandlers(t *testing.T) {
	agent, _ := team(t)
	served, err := json.MarshalIndent(agent.get("/openapi.json").is(200).value, "", " ")
	fixture.Must(t, err)
	if served = append(served, '\n'); *update {
		fixture.Must(t, os.WriteFile(documentFile, served, 0o644))
	}
	if committed, _ := os.ReadFile(documentFile); string(committed) != string(served) {
		t.Error("docs/openapi.json is stale; run: go test ./internal/front/server -run Document -update")
	}
}
