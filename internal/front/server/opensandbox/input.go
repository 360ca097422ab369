package opensandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

func (c *call) decode(into any) error {
	if err := c.decodeFrom(c.r.Body, into); err != nil {
		return err
	}
	c.sendBy(time.Time{}) // a deadline that passed later would cancel the request
	return nil
}

func (c *call) sendBy(deadline time.Time) {
	_ = http.NewResponseController(c.w).SetReadDeadline(deadline) // only a test's recorder has none
}

// decodeFrom refuses a field that it does not know, which may be one that was meant to restrict.
func (c *call) decodeFrom(from io.Reader, into any) error {
	body, err := io.ReadAll(io.LimitReader(from, c.maxBody+1))
	if err != nil {
		return invalid("the request did not arrive: %v", err)
	} else if int64(len(body)) > c.maxBody {
		return tooLarge("the request is over %s", textfmt.Size(c.maxBody))
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("the field %.80q cannot be this %.80s", wrong.Field, wrong.Value)
	}
	if err != nil {
		if field, ok := unknownField(err); ok {
			return unsupported("the field %.80s", field)
		}
		return invalid("the request is not the JSON that this route takes: %.200v", err)
	}
	if decoder.More() {
		return invalid("the request has more than one JSON value")
	}
	return nil
}

// unknownField returns the quoted name from an error of DisallowUnknownFields.
// It reads the error's text, as encoding/json has no type for it.
func unknownField(err error) (field string, ok bool) {
	return strings.CutPrefix(err.Error(), "json: unknown field ")
}

// number reads a parameter that may be left out.
func (c *call) number(name string, usual, least int) (int, error) {
	if !c.query.Has(name) {
		return usual, nil
	}
	n, err := strconv.Atoi(c.query.Get(name))
	if err != nil || n < least {
		return 0, invalid("%s must be a whole number, and at least %d", name, least)
	}
	return n, nil
}

// asks reports whether a field's value is more than what an SDK sends when it is left out.
func asks(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) > 0
	case map[string]any:
		for _, inner := range value {
			if asks(inner) {
				return true
			}
		}
		return false
	}
	return value != nil && value != "" && value != false
}
