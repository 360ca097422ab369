package agent

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// FilesToWrite returns the paths that the input of a file tool names. They are clean and absolute.
func FilesToWrite(tool string, input json.RawMessage, dir string) (files []string) {
	writes := slices.ContainsFunc([]string{"write", "edit", "replace", "patch"}, func(word string) bool {
		return strings.Contains(strings.ToLower(tool), word)
	})
	var fields map[string]any
	if !writes || json.Unmarshal(input, &fields) != nil {
		return nil
	}
	for key, value := range fields {
		text, _ := value.(string)
		if strings.HasSuffix(strings.ToLower(key), "path") && text != "" {
			files = append(files, text)
		} else if strings.Contains(tool, "patch") {
			files = append(files, patchedFiles(text)...)
		}
	}
	for i, file := range files {
		files[i] = paths.Expand(file, account.Process().Home(), dir)
	}
	return files
}

// patchedFiles reads the format of apply_patch.
func patchedFiles(patch string) (files []string) {
	for line := range strings.Lines(patch) {
		for _, header := range []string{"*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "} {
			if file, found := strings.CutPrefix(strings.TrimSpace(line), header); found {
				files = append(files, file)
			}
		}
	}
	return files
}
