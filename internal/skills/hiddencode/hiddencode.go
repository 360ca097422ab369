// Package hiddencode keeps the code of skills that have no grant from an agent's command, so that no program starts it.
package hiddencode

import (
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// A Skill is one copy of such a skill.
type Skill struct {
	Name string
	// Why follows the word "hidden" in what the model is told.
	Why string
	// Code has the absolute paths to hide.
	Code []string
}

// Hide returns the policy for the backend. It is not for the record, or an elevation would hide a skill that has
// been granted since.
func Hide(policy cordon.Policy, skills []Skill) cordon.Policy {
	policy.Files.Hide = slices.Clone(policy.Files.Hide)
	for _, skill := range skills {
		for _, path := range skill.Code {
			policy.Files.Hide = append(policy.Files.Hide, paths.QuoteGlob(path))
		}
	}
	return policy
}

// Explain offers the skill's grant in place of an elevation, which would run the script past its gates.
// It replaces an earlier explanation for the same skill.
func (s Skill) Explain(result *cordon.Result) {
	isCode := func(path string) bool { return paths.WithinAny(path, s.Code) }
	if !slices.ContainsFunc(result.Denials, func(d cordon.Denial) bool { return isCode(d.Target) }) {
		return
	}
	name := textfmt.Word(s.Name)
	start := "the scripts of the skill " + name + " are hidden"
	result.Hints = slices.DeleteFunc(result.Hints, func(hint string) bool { return strings.HasPrefix(hint, start) })
	result.Hints = append(result.Hints, start+s.Why+"; a person can run: cordon skill grant "+name)
	if offer := result.Elevation; offer != nil {
		offer.Read = slices.DeleteFunc(offer.Read, isCode)
		if offer.Empty() {
			result.Elevation = nil
		}
	}
}
