// Package bytejson keeps strings whole in JSON, which alters bytes that are not
// UTF-8. Such a byte, or a NUL, is written as a NUL and two hex digits.
package bytejson

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"strings"
	"unicode/utf8"
)

// Marshal is [json.Marshal] for any bytes.
func Marshal[T any](value T) ([]byte, error) { return json.Marshal(Rewrite(value, escape)) }

// Unmarshal reads what Marshal wrote.
func Unmarshal[T any](data []byte, into *T) error {
	err := json.Unmarshal(data, into)
	if bytes.Contains(data, []byte(`\u0000`)) {
		*into = Rewrite(*into, unescape)
	}
	return err
}

func escape(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text
	}
	var out []byte
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size == 1 {
			out = hex.AppendEncode(append(out, 0), []byte(text[:1]))
		} else {
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return string(out)
}

func unescape(text string) string {
	parts := strings.Split(text, "\x00")
	for i, part := range parts[1:] {
		parts[i+1] = "\x00" + part
		if c, err := hex.DecodeString(part[:min(len(part), 2)]); err == nil && len(c) == 1 {
			parts[i+1] = string(c) + part[2:]
		}
	}
	return strings.Join(parts, "")
}

// Rewrite returns a deep copy of a value with every exported string changed.
func Rewrite[T any](value T, change func(string) string) T {
	rewrite(reflect.ValueOf(&value).Elem(), change)
	return value
}

func rewrite(v reflect.Value, change func(string) string) {
	copyOf := func(v reflect.Value) reflect.Value {
		own := reflect.New(v.Type()).Elem()
		own.Set(v)
		rewrite(own, change)
		return own
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			rewrite(v.Field(i), change)
		}
	case !v.CanSet() || v.IsZero():
	case kind == reflect.String:
		v.SetString(change(v.String()))
	case kind == reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			rewrite(v.Index(i), change)
		}
	case kind == reflect.Map:
		own := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			own.SetMapIndex(copyOf(key), copyOf(value))
		}
		v.Set(own)
	}
}
