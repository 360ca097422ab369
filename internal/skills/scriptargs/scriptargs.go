// Package scriptargs turns the JSON of a script call into arguments, and checks it against a schema.
package scriptargs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Max is the most bytes that a call's arguments can have, as given and as passed.
const Max = 16 << 10

const maxDepth = 16

// Size counts the bytes of a list.
func Size(args []string) (size int) {
	for _, arg := range args {
		size += max(len(arg), 1)
	}
	return size
}

// Check returns what keeps text from being one JSON list or object that every
// parser reads alike.
func Check(text string) error {
	var value json.RawMessage
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return fmt.Errorf("they are not JSON: %w", err)
	}
	if !utf8.ValidString(text) {
		return errors.New("they are not UTF-8")
	}
	if value[0] != '{' && value[0] != '[' {
		return errors.New("they are not a JSON list or object")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return checkValue(decoder, 0)
}

func checkValue(decoder *json.Decoder, depth int) error {
	token, err := decoder.Token()
	if _, nests := token.(json.Delim); !nests {
		return err
	}
	if depth == maxDepth {
		return fmt.Errorf("they nest deeper than %d", maxDepth)
	}
	for seen := map[json.Token]bool{}; decoder.More(); {
		if token == json.Delim('{') {
			key, _ := decoder.Token()
			if seen[key] {
				return fmt.Errorf("the key %.80q is given twice", key)
			}
			seen[key] = true
		}
		if err := checkValue(decoder, depth+1); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

// Words returns the arguments for JSON that passed [Check]: a list's items, or an object's flags.
func Words(text string) (words []string, err error) {
	var items []json.RawMessage
	if json.Unmarshal([]byte(text), &items) == nil {
		for _, item := range items {
			if string(item) == "null" {
				return nil, errors.New("a list of arguments cannot hold null")
			}
			words = append(words, word(item))
		}
		return words, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	for _, err = decoder.Token(); err == nil && decoder.More(); {
		var value json.RawMessage
		key, _ := decoder.Token()
		err = decoder.Decode(&value)
		if err == nil {
			words, err = appendFlag(words, fmt.Sprint(key), value)
		}
	}
	return words, err
}

func appendFlag(words []string, key string, value json.RawMessage) ([]string, error) {
	if strings.Trim(key, "-") == "" {
		return nil, fmt.Errorf("the key %.80q names no flag", key)
	}
	if !strings.HasPrefix(key, "-") {
		key = "--" + key
	}
	items := []json.RawMessage{value}
	if value[0] == '[' {
		items = nil
		_ = json.Unmarshal(value, &items) // the decoder has read it
	}
	for _, item := range items {
		switch string(item) {
		case "false", "null":
		case "true":
			words = append(words, key)
		default:
			words = append(words, key, word(item))
		}
	}
	return words, nil
}

// Literals returns the strings in JSON that are among words, as they are written there.
func Literals(text string, words map[string]bool) (literals []string) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return literals
		}
		if value, ok := token.(string); ok && words[value] {
			literals = append(literals, strings.TrimLeft(text[start:decoder.InputOffset()], ",: \t\r\n"))
		}
	}
}

// word is a string's text, or else the JSON as it was written, so that a number keeps its digits.
func word(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // the decoder has read it
	return compact.String()
}
