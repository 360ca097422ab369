package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/skill"
)

const (
	skillsPerPage = 50
	maxListed     = 200
)

type listArguments struct {
	Offset uint32 `json:"offset,omitempty" jsonschema:"How many skills to skip, for the next page"`
}

type skillEntry struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	Source      skill.Source `json:"source"`
}

type skillList struct {
	Skills   []skillEntry `json:"skills"`
	Total    int          `json:"total"`
	Warnings []string     `json:"warnings,omitempty"`
}

type skillArguments struct {
	Skill string `json:"skill" jsonschema:"The skill's name, from list_skills"`
}

type loadedSkill struct {
	skillEntry
	Dir           string   `json:"dir,omitempty"`
	Compatibility string   `json:"compatibility,omitempty"`
	AllowedTools  []string `json:"allowed_tools,omitempty"`
	Instructions  string   `json:"instructions"`
	Scripts       []string `json:"scripts"`
	// Schemas has the JSON Schema of each script's arguments, where the skill declares one.
	Schemas      map[string]string `json:"schemas,omitempty"`
	Files        []string          `json:"files"`
	FilesOmitted int               `json:"files_omitted,omitempty"`
}

func (s *server) addSkillTools() {
	add[skillList](s, tool{
		name:        "list_skills",
		title:       "List skills",
		description: "List the installed Agent Skills by name and description.",
		effect:      reads,
	}, listSkills)
	add[loadedSkill](s, tool{
		name:        "load_skill",
		title:       "Load a skill",
		description: "Get a skill's instructions, and the names of its scripts and files.",
		effect:      reads,
	}, loadSkill)
	add[page](s, tool{
		name:        "read_skill_resource",
		title:       "Read a skill's file",
		description: "Read one of the files that load_skill lists, a page at a time.",
		effect:      reads,
	}, readResource)
}

func (c *call) skills(ctx context.Context, name string) (*skill.View, error) {
	settings, _, err := c.load(ctx)
	if err != nil {
		return nil, err
	}
	set, err := c.Skills(settings, name)
	if err != nil {
		return nil, err
	}
	return set.View(settings.Policy)
}

func (c *call) openSkill(ctx context.Context, name string) (*skill.Resources, error) {
	view, err := c.skills(ctx, name)
	if err != nil {
		return nil, err
	}
	return view.Open(ctx, name)
}

func entry(s skill.Skill) skillEntry {
	return skillEntry{s.Name, textfmt.Shorten(strings.Join(strings.Fields(s.Description), " "), 1024), s.Source}
}

func listSkills(ctx context.Context, c *call, in listArguments) reply {
	view, err := c.skills(ctx, "")
	if err != nil {
		return refused(err)
	}
	list, lines := skillList{Skills: []skillEntry{}, Total: len(view.Skills)}, []string{}
	start := min(int(in.Offset), list.Total)
	end := min(start+skillsPerPage, list.Total)
	for _, s := range view.Skills[start:end] {
		e := entry(s)
		list.Skills = append(list.Skills, e)
		lines = append(lines, textfmt.Line(s.Name+": "+e.Description))
	}
	for _, w := range view.Warnings[:min(len(view.Warnings), 10)] {
		list.Warnings = append(list.Warnings, textfmt.Shorten(textfmt.Line(w.Path+": "+w.Message), 400))
	}
	r := reply{data: list, text: cmp.Or(strings.Join(lines, "\n"), "no skill was found")}
	if len(lines) > 0 {
		r.next = []string{"Call load_skill before using one."}
	}
	if end < list.Total {
		r.next = append(r.next, fmt.Sprintf("There are more, from offset %d.", end))
	}
	return r
}

func loadSkill(ctx context.Context, c *call, in skillArguments) reply {
	s, err := c.openSkill(ctx, in.Skill)
	if err != nil {
		return refused(err)
	}
	first := func(list []string) []string { return append([]string{}, list[:min(len(list), maxListed)]...) }
	out := loadedSkill{
		skillEntry:    entry(s.Skill),
		Dir:           s.Dir,
		Compatibility: textfmt.Shorten(s.Compatibility, 500),
		AllowedTools:  first(s.AllowedTools),
		Instructions:  s.Instructions[:pageEnd([]byte(s.Instructions), 0, maxRead)],
		Schemas:       map[string]string{},
		Scripts:       first(s.Scripts),
		Files:         first(s.Paths),
		FilesOmitted:  max(len(s.Paths)-maxListed, 0),
	}
	text := fmt.Sprintf("%s\n[scripts] %s\n[files] %s", strings.TrimSpace(out.Instructions),
		textfmt.Line(cmp.Or(textfmt.Some(s.Scripts, 50), "none")), textfmt.Line(textfmt.Some(s.Paths, 50)))
	room := maxRead
	for _, d := range s.Declared {
		if size := len(d.Schema); size > 0 && size <= room {
			out.Schemas[d.Path], room = string(d.Schema), room-size
			text += fmt.Sprintf("\n[arguments of %s] %s", textfmt.Line(d.Path), d.Schema)
		}
	}
	r := reply{
		data: out,
		text: text,
		next: []string{"Run its scripts with run_skill_script, and read its files with read_skill_resource."},
	}
	if len(out.Instructions) < len(s.Instructions) {
		r.next = append(r.next, "The instructions are cut short, and SKILL.md has all of them.")
	}
	return r
}
