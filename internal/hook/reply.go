package hook

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"
)

// maxCommand leaves room below Linux's 128 KiB for one argument, since agents add to the text.
const maxCommand = 120 << 10

type reply struct {
	decision, message string
	input             map[string]json.RawMessage
}

// Allow returns the answer that runs args in place of the command, with no
// prompt. The message, if any, is for the person.
func (c *Call) Allow(args []string, message string) (any, error) {
	return c.answer("allow", args, message)
}

// Ask returns the answer that shows the person a question, and runs args on a yes.
func (c *Call) Ask(args []string, question string) (any, error) {
	return c.answer("ask", args, question)
}

func (c *Call) answer(decision string, args []string, message string) (_ any, err error) {
	text := Quote(args...)
	if len(text) > maxCommand {
		return nil, fmt.Errorf("the command is over %d KiB once quoted; put it in a file and run that", maxCommand>>10)
	}
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("a path in %.200q is not UTF-8, so JSON cannot carry it", text)
	}
	input := maps.Clone(c.input)
	input["command"], err = json.Marshal(text)
	return c.agent.reply(reply{decision, message, input}), err
}

// preToolUse is for Claude Code, and for Codex, which ignores an answer with any other key.
func preToolUse(r reply) any {
	specific := map[string]any{"hookEventName": "PreToolUse", "permissionDecision": r.decision, "updatedInput": r.input}
	document := map[string]any{"hookSpecificOutput": specific}
	if r.decision == "ask" {
		specific["permissionDecisionReason"] = r.message
	} else if r.message != "" {
		document["systemMessage"] = r.message
	}
	return document
}

func beforeTool(r reply) any {
	document := map[string]any{"decision": r.decision, "hookSpecificOutput": map[string]any{"tool_input": r.input}}
	if r.message != "" {
		document["systemMessage"] = r.message
	}
	return document
}

// Quote returns the text that any POSIX shell reads as these words.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if word != "" && strings.Trim(word, plain) == "" {
			quoted[i] = word
			continue
		}
		// No backslash, as the agents' own parsers must see one plain command here.
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}

const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@+,"
