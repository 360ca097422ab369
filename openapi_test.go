package cordon

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestTheOpenAPIEnumsHaveEveryConstant(t *testing.T) {
	var document struct {
		Components struct {
			Schemas map[string]struct{ Enum []string }
		}
	}
	text, _ := os.ReadFile("docs/openapi.json")
	if err := json.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	constant := regexp.MustCompile(`(?m)^\t\w+ +(?:cordon\.)?(\w+) += "(.+?)"`)
	files, _ := filepath.Glob("*.go")
	found := 0
	for _, file := range append(files, "internal/front/api/answers.go", "internal/db/trail/history.go") {
		text, _ = os.ReadFile(file) // the count shows a missing one
		for _, match := range constant.FindAllStringSubmatch(string(text), -1) {
			values := document.Components.Schemas[match[1]].Enum
			if values == nil {
				continue
			}
			found++
			if !slices.Contains(values, match[2]) {
				t.Errorf("the enum %s in internal/front/server/schemas.go lacks %s", match[1], match[2])
			}
		}
	}
	if found < 70 {
		t.Errorf("only %d constants were found", found)
	}
}
