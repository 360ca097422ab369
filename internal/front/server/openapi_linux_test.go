package server_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

func TestEnumsHaveEveryConstant(t *testing.T) {
	constant := regexp.MustCompile(`(?m)^\t\w+ +(?:cordon\.)?(\w+) += "(.+?)"`)
	found := 0
	for _, pattern := range []string{"../../../*.go", "../api/*.go", "../../db/trail/history.go"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			text, err := os.ReadFile(file)
			fixture.Must(t, err)
			for _, match := range constant.FindAllStringSubmatch(string(text), -1) {
				schema := components[match[1]]
				if schema == nil {
					continue
				}
				found++
				if !slices.Contains(schema.Enum, any(match[2])) {
					t.Errorf("the enum %s in schemas.go lacks %s", match[1], match[2])
				}
			}
		}
	}
	if found < 50 {
		t.Errorf("only %d constants were found", found)
	}
}
