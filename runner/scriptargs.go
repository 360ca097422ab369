package runner

import (
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/skills/interpreter"
	"github.com/cordon-run/cordon/internal/skills/scriptargs"
)

// scriptArguments returns the words that follow the script's path, and any JSON for its input.
func scriptArguments(
	script string, declared Declared, text string, list []string,
) (words []string, input string, err error) {
	const shape = `write a JSON list, or an object such as {"name": "value"}`
	tooLong := cordon.GateArguments.Refuse("pass long text in a file or on standard input",
		"the arguments of %s are over 16 KiB", script)
	if len(text)+scriptargs.Size(list) > scriptargs.Max {
		return nil, "", tooLong
	}
	if text != "" {
		if err := scriptargs.Check(text); err != nil {
			return nil, "", cordon.GateArguments.Refuse(shape, "the arguments cannot be read: %v", err)
		}
	}
	if len(declared.Schema) > 0 {
		text, err = validated(script, string(declared.Schema), text, list)
		if err != nil {
			return nil, "", err
		}
		list = nil
	}
	if declared.Stdin {
		input = text
	} else if text != "" {
		words, err = scriptargs.Words(text)
		if err != nil {
			return nil, "", cordon.GateArguments.Refuse(shape, "the arguments cannot be passed: %v", err)
		}
	}
	// A list repeats its flag, so the words can be longer than their JSON.
	words = append(words, list...)
	if scriptargs.Size(words) > scriptargs.Max {
		return nil, "", tooLong
	}
	if word, misread := interpreter.Misread(script, words); misread {
		return nil, "", cordon.GateArguments.Refuse("pass it in a file or on standard input",
			"cmd would take the argument %.80q for more than text", word)
	}
	return words, input, nil
}

// validated returns all the arguments as the JSON that matched the schema.
func validated(script, schemaText, text string, list []string) (string, error) {
	const hint = "`cordon skill show` prints the schema"
	schema, err := scriptargs.ParseSchema(schemaText)
	switch {
	case err != nil:
		return "", cordon.GateArguments.Refuse("correct it, and grant the skill again",
			"the schema of %s cannot be used: %v", script, err)
	case text != "" && len(list) > 0:
		return "", cordon.GateArguments.Refuse("put them all in the JSON; "+hint,
			"%s has a schema, so it takes JSON or a list and not both", script)
	case slices.ContainsFunc(list, func(arg string) bool { return !utf8.ValidString(arg) }):
		return "", cordon.GateArguments.Refuse(hint, "%s has a schema, so its arguments must be UTF-8", script)
	case len(list) > 0:
		encoded, _ := json.Marshal(list)
		text = string(encoded)
	case text == "" && schema.Validate("{}") != nil && schema.Validate("[]") == nil:
		text = "[]"
	case text == "":
		text = "{}"
	}
	if err := schema.Validate(text); err != nil {
		if len(list) > 0 {
			return "", cordon.GateArguments.Refuse("give them as JSON, with --args; "+hint,
				"the list of arguments does not match the schema of %s: %.500v", script, err)
		}
		return "", cordon.GateArguments.Refuse(hint, "the arguments do not match the schema of %s: %.500v", script, err)
	}
	return text, nil
}
