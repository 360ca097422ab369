package hook

import (
	"slices"
	"strings"
)

// maxShownWord keeps a long argument, such as a whole script, from counting twice towards the limit.
const maxShownWord = 512

// epilogue is what Claude Code's own shell gets after a run that succeeded.
// That shell is not confined, so all here is Cordon's text, or a word in quotes.
func (c *Call) epilogue() (text string) {
	if c.link != "" {
		// The folder's name never passes through the shell, only a link to it. The person's
		// own cd, or zsh's chpwd, might run a file that the command has put there.
		text += " && { unset -f cd chpwd 2>/dev/null; 'cd' -P -- " + Quote(c.link) + "; }"
	}
	shown := c.shownCommands()
	if len(shown) > 0 {
		text += " && if false; then " + strings.Join(shown, "; ") + "; fi"
	}
	return text
}

// shownCommands repeats the call's commands for a branch that never runs. Claude
// Code matches its rules against those too, and it has rules that are in no
// file: from its flags, a skill, a subagent or an organisation's server.
func (c *Call) shownCommands() (shown []string) {
	for _, command := range c.script.Commands {
		// In quotes, the first word is neither a keyword, nor an alias, nor an assignment.
		words := []string{quoteAlways(shortWord(command.Words[0]))}
		for _, word := range command.Words[1:] {
			words = append(words, quotePath(shortWord(word)))
		}
		shown = append(shown, strings.Join(words, " "))
	}
	if c.Limits.showRedirects {
		for _, redirect := range c.script.Redirects {
			operator := "<"
			if redirect.Writes {
				operator = ">"
			}
			shown = append(shown, "'cat' "+operator+" "+quotePath(shortWord(redirect.Path)))
		}
	}
	return slices.Compact(shown)
}

func shortWord(word string) string {
	return strings.ToValidUTF8(word[:min(len(word), maxShownWord)], "")
}

// quotePath leaves a leading ~/ unquoted, so that it still means the home folder.
func quotePath(word string) string {
	rest, inHome := strings.CutPrefix(word, "~/")
	if inHome {
		return "~/" + Quote(rest)
	}
	return Quote(word)
}
