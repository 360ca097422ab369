package interpreter

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// maxInline bounds a block of inline metadata.
const maxInline = 16 << 10

// dependencies returns the packages that a Python script declares, as PEP 723 has it.
func dependencies(script []byte) ([]string, error) {
	var block, text strings.Builder
	open := false
	for line := range strings.Lines(string(textfmt.Decode(script))) {
		line = strings.TrimRight(line, " \t\n")
		if !open {
			open = line == "# /// script"
			continue
		}
		if text.Len() > maxInline {
			return nil, errors.New("it is larger than 16 KiB")
		}
		if line != "#" && !strings.HasPrefix(line, "# ") {
			if block.Len() > 0 {
				break
			}
			open = false // a block that is never closed is only a comment
			text.Reset()
			continue
		}
		// The last closing line of the comment counts, as an earlier one may be in a string.
		if line == "# ///" {
			block.Reset()
			block.WriteString(text.String())
			if toml.Unmarshal([]byte(block.String()), new(struct{})) == nil {
				break
			}
		}
		text.WriteString(line[min(len(line), 2):] + "\n")
	}
	var metadata struct{ Dependencies []string }
	err := toml.Unmarshal([]byte(block.String()), &metadata)
	return metadata.Dependencies, err
}
