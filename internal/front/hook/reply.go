package hook

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/hook/rules"
)

// maxCommand leaves room below Linux's 128 KiB for one argument, since agents add to the text.
const maxCommand = 120 << 10

type reply struct {
	decision, message string
	input             map[string]json.RawMessage
}

func errTooLong() error {
	return fmt.Errorf("the command is over %d KiB once quoted; put it in a file and run that", maxCommand>>10)
}

// Allow returns the answer that runs args in place of the command, with no
// prompt. The message, if any, is for the person.
func (c *Call) Allow(args []string, message string) (any, error) {
	return c.answer("allow", Quote(args...), message)
}

// Ask returns the answer that shows the person a question, and runs args on a yes.
func (c *Call) Ask(args []string, question string) (any, error) {
	return c.answer("ask", Quote(args...), question)
}

// Confine returns the answer that runs the command confined and within the
// person's limits, or that refuses it if one of their rules does.
func (c *Call) Confine(l Launcher, state State) (any, error) {
	rule := c.Limits.Rule
	if rule.Decision == rules.Deny {
		message := "Cordon: " + textfmt.Line(rule.String()) + " denies this command."
		return c.agent.reply(reply{decision: "deny", message: message}), nil
	}
	if c.agent.hasEpilogue && c.script.MayChangeDir() {
		c.link = state.newLink(c.Session)
	}
	args := l.runFor(c)
	text := Quote(args...)
	if c.agent.hasEpilogue {
		text += c.epilogue()
	}
	decision, message := "allow", c.Limits.Warning
	switch {
	case rule.Decision == rules.Ask && c.agent.asks:
		decision, message = "ask", rule.String()+" asks before this command"
	case rule.Decision == rules.Ask:
		message = fmt.Sprintf("%s asks before this command. To answer within %v, see `cordon approvals`", rule, l.Wait)
	}
	if message != "" {
		message = "Cordon: " + textfmt.Line(message) + "."
	}
	answer, err := c.answer(decision, text, message)
	if err != nil {
		return nil, err
	}
	if err := state.Issue(args[1:]); err != nil {
		return nil, fmt.Errorf("%w; make that folder writable, or set CORDON_HOME to another", err)
	}
	return answer, nil
}

func (c *Call) answer(decision, text, message string) (_ any, err error) {
	if len(text) > maxCommand {
		return nil, errTooLong()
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
	specific := map[string]any{"hookEventName": "PreToolUse", "permissionDecision": r.decision}
	document := map[string]any{"hookSpecificOutput": specific}
	if r.input != nil {
		specific["updatedInput"] = r.input
	}
	if r.decision != "allow" {
		specific["permissionDecisionReason"] = r.message
	} else if r.message != "" {
		document["systemMessage"] = r.message
	}
	return document
}

func beforeTool(r reply) any {
	if r.decision == "deny" {
		return map[string]any{"decision": r.decision, "reason": r.message}
	}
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
		quoted[i] = quoteAlways(word)
	}
	return strings.Join(quoted, " ")
}

// quoteAlways uses no backslash, as the agents' own parsers must see one plain command here.
func quoteAlways(word string) string { return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'" }

const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@+,"
