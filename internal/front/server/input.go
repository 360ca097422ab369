package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const schemaHint = "GET /openapi.json has the fields"

// decode takes JSON whatever type the request names, as curl's default is a form's. No body is an empty object.
func (c *call) decode(into any) error {
	tooLarge := problemf(http.StatusRequestEntityTooLarge, "put large input in a file, with PUT /v1/files",
		"the body is over %s", textfmt.Size(c.server.MaxBody))
	if c.r.ContentLength > c.server.MaxBody {
		return tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, c.server.MaxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	} else if err != nil {
		return cordon.GateArguments.Refuse("send it again", "the body did not arrive: %v", err)
	}
	setReadTimeout(c.w, 0)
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
	err = decoder.Decode(into)
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case mistyped:
		field := strings.TrimPrefix(strings.TrimPrefix(wrong.Field, "placement."), "manner.") // it names embedded types too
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

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

// number returns a whole number from the query, or usual if it has none.
func (c *call) number(name string, usual, least, most int64) (int64, error) {
	if c.query(name) == "" {
		return usual, nil
	}
	n, err := strconv.ParseInt(c.query(name), 10, 64)
	if err != nil || n < least || n > most {
		return 0, cordon.GateArguments.Refuse(fmt.Sprintf("give a whole number from %d to %d", least, most),
			"%s cannot be %.40q", name, c.query(name))
	}
	return n, nil
}

func (c *call) flag(name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(c.query(name), "false"))
	if err != nil {
		return false, cordon.GateArguments.Refuse("give true or false", "%s cannot be %.40q", name, c.query(name))
	}
	return on, nil
}

// seconds is a span of time in a request. Zero is the default.
type seconds float64

func (s seconds) duration(field string) (time.Duration, error) {
	const century = 100 * 365 * 24 * 3600
	switch {
	case s < 0:
		return 0, cordon.GateArguments.Refuse("give a number of seconds, or leave it out", "%s is negative", field)
	case s == 0:
		return 0, nil
	}
	return max(time.Duration(float64(min(s, century))*float64(time.Second)), 1), nil
}

// fromNow returns the zero time for zero.
func (s seconds) fromNow(field string) (time.Time, error) {
	span, err := s.duration(field)
	if span == 0 {
		return time.Time{}, err
	}
	return time.Now().Add(span), nil
}
