package trail

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// treeOf has these files, a folder and a link.
func treeOf(files map[string]string) *skilltree.Tree {
	tree := &skilltree.Tree{
		Entries: []skilltree.Entry{{Path: "A", Kind: skilltree.Folder}, {Path: "B", Kind: skilltree.Link, Sum: "A/\xff"}},
		Source:  func(name string) ([]byte, error) { return []byte(files[name]), nil },
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		tree.Entries = append(tree.Entries, skilltree.Entry{Path: name, Kind: skilltree.Program, Sum: digest([]byte(files[name]))})
	}
	return tree
}

func putSkill(t *testing.T, s *Trail, files map[string]string) {
	t.Helper()
	fixture.Must(t, s.PutSkill(t.Context(), "pdf", "me", []byte(files["SKILL.md"]), treeOf(files)))
}

func holdsSkill(t *testing.T, s *Trail, files map[string]string) *skilltree.Tree {
	t.Helper()
	tree, err := s.Skill(t.Context(), "pdf")
	fixture.Must(t, err)
	heads, err := s.Skills(t.Context())
	if err != nil || len(heads) != 1 || string(heads["pdf"]) != files["SKILL.md"] || tree.Digest() != treeOf(files).Digest() {
		t.Fatalf("got %q, %q and %v", heads, tree.Entries, err)
	}
	for name, want := range files {
		e, _ := tree.File(name)
		if got, err := tree.Read(e); err != nil || string(got) != want {
			t.Errorf("%q: got %q and %v", name, got, err)
		}
	}
	return tree
}

// skillGrant has its id and a word as its body.
func skillGrant(id, skill, word string) SkillGrant {
	return SkillGrant{ID: id, Skill: skill, Body: fmt.Appendf(nil, `"%s %s"`, id, word)}
}

func grantSkill(t *testing.T, s *Trail, id, skill string, replaces ...string) {
	t.Helper()
	fixture.Must(t, s.GrantSkill(t.Context(), skillGrant(id, skill, "stands"), "me", SkillEvent{Skill: skill}, replaces))
}

func holdsGrants(t *testing.T, s *Trail, skill string, want ...string) {
	t.Helper()
	if got, err := SkillGrants[string](t.Context(), s, skill); err != nil || !slices.Equal(got, want) || !verify(t, s).OK {
		t.Errorf("got %q, %v and %+v, want %q", got, err, verify(t, s), want)
	}
}

func TestASkillIsPutReplacedAndRemoved(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s := e.open(t, t.TempDir(), Options{})
			first := map[string]string{"SKILL.md": "first", "a-b": "\x00\xff", "a.py": "", "é": "1", "\xff": "2"}
			putSkill(t, s, first)
			earlier := holdsSkill(t, s, first)

			// One that changes on the way in leaves the stored one as it was.
			changing := treeOf(map[string]string{"SKILL.md": "hashed"})
			changing.Source = earlier.Source
			if err := s.PutSkill(t.Context(), "pdf", "me", []byte("hashed"), changing); !errors.Is(err, skilltree.ErrChanged) {
				t.Errorf("got %v", err)
			}
			holdsSkill(t, s, first)

			second := map[string]string{"SKILL.md": ""}
			fixture.Must(t, s.PutSkill(t.Context(), "pdf", "me", nil, treeOf(second)))
			holdsSkill(t, s, second)
			for _, entry := range earlier.Entries[2:] {
				if _, err := earlier.Read(entry); !errors.Is(err, skilltree.ErrChanged) {
					t.Errorf("%q after it was replaced: %v", entry.Path, err)
				}
			}

			fixture.Must(t, s.RemoveSkill(t.Context(), "pdf", "me"))
			_, missing := s.Skill(t.Context(), "pdf")
			again := s.RemoveSkill(t.Context(), "pdf", "me")
			heads, err := s.Skills(t.Context())
			if v := verify(t, s); !errors.Is(missing, ErrNoSkill) || !errors.Is(again, ErrNoSkill) || len(heads) > 0 || err != nil || !v.OK || v.Events != 3 {
				t.Errorf("got %v, %v, %q, %v and %+v", missing, again, heads, err, v)
			}
		})
	}
}

func TestTenantsSkillsAndGrantsAreApart(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			a, b := e.open(t, dir, Options{Tenant: "a"}), e.open(t, dir, Options{Tenant: "b"})
			ofA, ofB := map[string]string{"SKILL.md": "a"}, map[string]string{"SKILL.md": "b"}
			putSkill(t, a, ofA)
			if _, err := b.Skill(t.Context(), "pdf"); !errors.Is(err, ErrNoSkill) {
				t.Errorf("got %v", err)
			}
			putSkill(t, b, ofB)
			holdsSkill(t, b, ofB)
			fixture.Must(t, b.RemoveSkill(t.Context(), "pdf", "me"))
			holdsSkill(t, a, ofA)

			grantSkill(t, a, "1", "pdf")
			grantSkill(t, b, "2", "pdf", "1")
			if err := b.RevokeSkill(t.Context(), skillGrant("1", "pdf", "revoked"), "me", SkillEvent{}); err == nil {
				t.Error("one tenant revoked another's grant")
			}
			holdsGrants(t, a, "", "1 stands")
			holdsGrants(t, b, "", "2 stands")
		})
	}
}

func TestTamperingWithASkillsGrantShows(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			for _, statement := range []string{
				`UPDATE skill_grants SET body = '"3 wider"' WHERE id = '3'`,
				`UPDATE skill_grants SET body = '"2 stands"' WHERE id = '2'`,
				`INSERT INTO skill_grants VALUES ('1', 'local', 'pdf', '"1 stands"')`,
				`INSERT INTO skill_grants SELECT '9', tenant, skill, body FROM skill_grants WHERE id = '3'`,
				`UPDATE skill_grants SET tenant = 'local'`,
			} {
				for _, prune := range []bool{false, true} {
					dir := t.TempDir()
					s := e.open(t, dir, Options{})
					grantSkill(t, e.open(t, dir, Options{Tenant: "other"}), "0", "pdf")
					grantSkill(t, s, "1", "pdf")
					grantSkill(t, s, "2", "csv")
					fixture.Must(t, s.RevokeSkill(t.Context(), skillGrant("2", "csv", "revoked"), "me", SkillEvent{}))
					grantSkill(t, s, "3", "pdf", "1")
					if prune {
						_, err := s.Prune(t.Context(), time.Now().Add(time.Hour))
						fixture.Must(t, err)
					}
					holdsGrants(t, s, "", "2 revoked", "3 stands")
					holdsGrants(t, s, "pdf", "3 stands")
					execute(t, s, statement)
					if v := verify(t, s); v.OK || !strings.Contains(v.Problem, "no event trusts grant") {
						t.Errorf("%s, pruned %v: got %+v", statement, prune, v)
					}
				}
			}
		})
	}
}

func TestOnlySkillsWithAGrantThatEndsAreListed(t *testing.T) {
	t.Parallel()
	type grant struct{ ID string }
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s, other := e.open(t, dir, Options{}), e.open(t, dir, Options{Tenant: "other"})
			add := func(s *Trail, id, skill, more string) {
				g := SkillGrant{ID: id, Skill: skill, Body: fmt.Appendf(nil, `{"id":%q%s}`, id, more)}
				fixture.Must(t, s.GrantSkill(t.Context(), g, "me", SkillEvent{Skill: skill}, nil))
			}
			add(s, "1", "stands", `,"script":"\"revoked\":"`)
			add(s, "2", "revoked", `,"revoked":"2026-01-01T00:00:00Z"`)
			add(s, "3", "revoked", "")
			add(s, "4", "expires", `,"expires":"2026-01-01T00:00:00Z"`)
			add(other, "5", "stands", `,"revoked":"2026-01-01T00:00:00Z"`)
			got, err := EndingSkillGrants[grant](t.Context(), s)
			if want := []grant{{"2"}, {"3"}, {"4"}}; err != nil || !slices.Equal(got, want) {
				t.Errorf("got %v and %v, want %v", got, err, want)
			}
		})
	}
}
