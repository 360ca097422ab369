package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// Decode reads one JSON object, and refuses unknown fields. No text is an empty object.
func Decode(body []byte, into any, schemaHint string) error {
	body = bytes.TrimSpace(textfmt.Decode(body))
	if len(body) == 0 {
		return nil
	}
	// The decoder would put other characters in a command.
	if !utf8.Valid(body) {
		return cordon.GateArguments.Refuse("send UTF-8, and other bytes in a file", "the body is not UTF-8")
	}
	if half := halfCharacter(body); half != "" {
		return cordon.GateArguments.Refuse("send whole characters, and other bytes in a file",
			"%s in the body is half of a surrogate pair", half)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case mistyped:
		field := strings.NewReplacer("Placement.", "", "Manner.", "").Replace(wrong.Field) // it names embedded types too
		return cordon.GateArguments.Refuse(schemaHint, "%s cannot be a JSON %.40s", cmp.Or(field, "the body"), wrong.Value)
	case err != nil:
		return cordon.GateArguments.Refuse(schemaHint,
			"the body is not the JSON that this route takes: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.InputOffset() != int64(len(body)):
		return cordon.GateArguments.Refuse("send one object", "the body goes on after its JSON")
	}
	return nil
}

// halfCharacter returns the first escape in JSON that stands for no character.
func halfCharacter(body []byte) string {
	unit := func(at int) rune {
		if at+6 > len(body) || body[at] != '\\' || body[at+1] != 'u' {
			return 0
		}
		n, _ := strconv.ParseUint(string(body[at+2:at+6]), 16, 16) // the decoder names a bad one
		return rune(n)
	}
	for at := 0; at < len(body); at++ {
		switch first := unit(at); {
		case utf16.IsSurrogate(first) && utf16.DecodeRune(first, unit(at+6)) == utf8.RuneError:
			return string(body[at : at+6])
		case utf16.IsSurrogate(first):
			at += 11
		case body[at] == '\\':
			at++
		}
	}
	return ""
}
