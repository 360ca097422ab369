package mcp

import (
	"context"
	"encoding/base64"
	"fmt"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
)

type resourceArguments struct {
	skillArguments
	Path     string `json:"path" jsonschema:"The file, starting at the skill's folder, such as references/api.md"`
	Offset   uint32 `json:"offset,omitempty" jsonschema:"The byte to start at, from next_offset"`
	MaxBytes int64  `json:"max_bytes,omitempty" jsonschema:"Default: 16384. At most 65536"`
}

type page struct {
	Path    string `json:"path"`
	Size    int    `json:"size"`
	Offset  int    `json:"offset"`
	Content string `json:"content"`
	// Encoding is base64 for a file that is not UTF-8.
	Encoding   string `json:"encoding"`
	NextOffset int    `json:"next_offset,omitempty"`
}

func readResource(ctx context.Context, c *call, in resourceArguments) reply {
	size, err := readSize(in.MaxBytes, 16<<10)
	if err != nil {
		return refused(err)
	}
	s, err := c.openSkill(ctx, in.Skill)
	if err != nil {
		return refused(err)
	}
	data, err := s.Read(in.Path)
	if err != nil {
		return refused(err)
	}
	start, text := int(in.Offset), utf8.Valid(data)
	if start > len(data) {
		return refused(cordon.GateArguments.Refuse("start at 0, or at a next_offset",
			"the file has only %d bytes", len(data)))
	}
	for text && start < len(data) && !utf8.RuneStart(data[start]) {
		start--
	}
	end := min(start+int(size), len(data))
	out := page{Path: in.Path, Size: len(data), Offset: start, Encoding: "base64"}
	out.Content = base64.StdEncoding.EncodeToString(data[start:end])
	if text {
		end = pageEnd(data, start, int(size))
		out.Content, out.Encoding = string(data[start:end]), "utf-8"
	}
	r := reply{text: fmt.Sprintf("[bytes %d to %d of %d, %s]\n%s", start, end, len(data), out.Encoding, out.Content)}
	if end < len(data) {
		out.NextOffset, r.next = end, []string{fmt.Sprintf("The file goes on at offset %d.", end)}
	}
	r.data = out
	return r
}

// pageEnd ends a page of text between characters, and after at least one.
func pageEnd(text []byte, start, size int) int {
	_, first := utf8.DecodeRune(text[start:])
	end := min(start+max(size, first), len(text))
	for end > start+first && end < len(text) && !utf8.RuneStart(text[end]) {
		end--
	}
	return end
}
