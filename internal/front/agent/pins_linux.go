package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// An agent may load its settings again while it runs, and without Cordon's hook its commands would have no
// records. The copies must be writable, so the keys that the hook depends on are pinned: a change is put back.

// pinInterval is under the second for which Claude Code lets a changed file settle.
const pinInterval = 500 * time.Millisecond

func (c *fileCopy) hasPins() bool { return len(c.Pin)+len(c.added) > 0 }

// isPinned is true of a change to what Cordon has added, or to what the profile pins and gives no type.
func (c *fileCopy) isPinned(changed change) bool {
	if slices.ContainsFunc(c.added, changed.key.overlaps) || c.hasWrongType(changed) {
		return true
	}
	if c.Types[changed.key.String()] != "" {
		return false
	}
	return slices.ContainsFunc(c.Pin, func(pattern string) bool { return changed.key.overlaps(parseKey(pattern)) })
}

// readCopy is nil for one that cannot be read.
func (h *Home) readCopy(c *fileCopy) []byte {
	data, _ := paths.ReadIn(h.ownPath(""), c.own(), maxDocument)
	return data
}

// parseCopy is nil for one that an agent would not load, such as JSON with a comment.
func (c *fileCopy) parseCopy(data []byte) *document {
	if len(bytes.TrimSpace(data)) == 0 || formatOf(c.Name) == jsonFormat && !json.Valid(data) {
		return nil
	}
	d, _ := parseDocument(c.Name, data)
	return d
}

// restorePins puts back the pinned keys of a copy, and says what it has put back, if anything.
func (h *Home) restorePins(c *fileCopy) (restored string, err error) {
	data := h.readCopy(c)
	if !c.hasPins() || bytes.Equal(data, c.lastGood) {
		return "", nil
	}
	edited := c.parseCopy(data)
	if edited == nil {
		time.Sleep(pinInterval / 10) // it may be half written
		data = h.readCopy(c)
		edited = c.parseCopy(data)
	}
	if edited == nil {
		return "all", h.replaceCopy(c, c.lastGood)
	}
	var pinned, others []change
	for _, changed := range changesBetween(c.base, edited) {
		if c.isPinned(changed) {
			pinned = append(pinned, changed)
		} else {
			others = append(others, changed)
		}
	}
	if len(pinned) == 0 {
		c.lastGood = data
		return "", nil
	}
	mended := c.base.clone()
	mended.apply(others)
	data, err = mended.bytes()
	if err != nil {
		return "", err
	}
	c.lastGood = data
	return keysOf(pinned), h.replaceCopy(c, data)
}

// restorePins needs the lock. What it has to do is put on the agent's record.
func (r *Run) restorePins() {
	const mostHints = 10
	for _, c := range r.Home.copies {
		restored, err := r.Home.restorePins(c)
		hint := fmt.Sprintf("the agent changed %s in its copy of %s, and that was put back; "+
			"make such a change outside `cordon agent`", restored, c.real)
		if err != nil {
			hint = fmt.Sprintf("the agent changed its copy of %s, and later commands may have no record: %v", c.real, err)
		} else if restored == "" {
			continue
		}
		if len(r.hints) < mostHints && !slices.Contains(r.hints, hint) {
			r.hints = append(r.hints, hint)
		}
	}
}
