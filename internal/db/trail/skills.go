package trail

import (
	"context"
	"database/sql"
	"errors"

	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// ErrNoSkill means that no stored skill has the name.
var ErrNoSkill = errors.New("no such skill")

// PutSkill stores a skill in place of any of that name. head is the start of its SKILL.md, to list it by.
func (t *Trail) PutSkill(ctx context.Context, name, by string, head []byte, tree *skilltree.Tree) error {
	return t.write(ctx, func(tx *txn) error {
		if err := t.deleteSkill(tx, name); err != nil && !errors.Is(err, ErrNoSkill) {
			return err
		}
		err := tx.exec("INSERT INTO skills VALUES (?, ?, ?)", t.options.Tenant, name, append([]byte{}, head...))
		if err != nil {
			return err
		}
		for _, e := range tree.Entries {
			var data []byte
			var err error
			if e.IsFile() {
				data, err = tree.Read(e)
			}
			if err == nil {
				err = tx.exec("INSERT INTO skill_files VALUES (?, ?, ?, ?, ?, ?)",
					t.options.Tenant, name, []byte(e.Path), e.Kind, []byte(e.Sum), data)
			}
			if err != nil {
				return err
			}
		}
		return t.append(tx, kindPut, "", map[string]string{"skill": name, "skill_digest": tree.Digest(), "by": by})
	})
}

// RemoveSkill takes a skill out of the store, or fails with [ErrNoSkill].
func (t *Trail) RemoveSkill(ctx context.Context, name, by string) error {
	return t.write(ctx, func(tx *txn) error {
		if err := t.deleteSkill(tx, name); err != nil {
			return err
		}
		return t.append(tx, kindRemove, "", map[string]string{"skill": name, "by": by})
	})
}

func (t *Trail) deleteSkill(tx *txn, name string) error {
	if err := tx.exec("DELETE FROM skill_files WHERE tenant = ? AND skill = ?", t.options.Tenant, name); err != nil {
		return err
	}
	return tx.one(ErrNoSkill, "DELETE FROM skills WHERE tenant = ? AND name = ?", t.options.Tenant, name)
}

// Skills returns the head of each stored skill, by its name.
func (t *Trail) Skills(ctx context.Context) (map[string][]byte, error) {
	heads := map[string][]byte{}
	return heads, t.read(ctx, func(tx *txn) error {
		return tx.each(func(rows *sql.Rows) error {
			var name string
			var head []byte
			err := rows.Scan(&name, &head)
			heads[name] = head
			return err
		}, "SELECT name, head FROM skills WHERE tenant = ?", t.options.Tenant)
	})
}

// SkillHead returns the head of one stored skill, or [ErrNoSkill].
func (t *Trail) SkillHead(ctx context.Context, name string) (head []byte, err error) {
	found := false
	err = t.read(ctx, func(tx *txn) error {
		return tx.each(func(rows *sql.Rows) error {
			found = true
			return rows.Scan(&head)
		}, "SELECT head FROM skills WHERE tenant = ? AND name = ?", t.options.Tenant, name)
	})
	if err == nil && !found {
		err = ErrNoSkill
	}
	return head, err
}

// Skill returns a stored skill, or [ErrNoSkill]. Its files are read as they are needed, with ctx.
func (t *Trail) Skill(ctx context.Context, name string) (*skilltree.Tree, error) {
	tree := &skilltree.Tree{Source: func(path string) (data []byte, err error) {
		err = t.read(ctx, func(tx *txn) error {
			return tx.row("SELECT data FROM skill_files WHERE tenant = ? AND skill = ? AND path = ?",
				t.options.Tenant, name, []byte(path)).Scan(&data)
		})
		return data, err
	}}
	const query = "SELECT path, kind, coalesce(sum, '') FROM skill_files WHERE tenant = ? AND skill = ? ORDER BY path"
	err := t.read(ctx, func(tx *txn) error {
		return tx.each(func(rows *sql.Rows) error {
			var e skilltree.Entry
			err := rows.Scan(&e.Path, &e.Kind, &e.Sum)
			tree.Entries = append(tree.Entries, e)
			return err
		}, query, t.options.Tenant, name)
	})
	if err == nil && len(tree.Entries) == 0 {
		err = ErrNoSkill
	}
	return tree, err
}
