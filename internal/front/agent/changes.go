package agent

import (
	"maps"
	"reflect"
	"slices"
)

// A change is to one value that is no object. was or is is nil for a key that is missing.
type change struct {
	key     keyPath
	was, is any
}

func changesBetween(before, after *document) []change {
	return appendChanges(nil, nil, before.value(nil), after.value(nil))
}

func appendChanges(changes []change, key keyPath, was, is any) []change {
	oldKeys, wasObject := was.(map[string]any)
	newKeys, isObject := is.(map[string]any)
	switch {
	case reflect.DeepEqual(was, is):
		return changes
	case !isObject, !wasObject && (was != nil || len(newKeys) == 0):
		return append(changes, change{key, was, is})
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(oldKeys)), maps.Keys(newKeys))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		changes = appendChanges(changes, append(slices.Clip(key), name), oldKeys[name], newKeys[name])
	}
	return changes
}

// apply skips a change to a value that somebody else has changed since. It reports whether any was made.
func (d *document) apply(changes []change) (changed bool) {
	for _, c := range changes {
		if reflect.DeepEqual(d.value(c.key), c.was) && d.hasRoomFor(c.key) {
			d.set(c.key, c.is)
			changed = true
		}
	}
	return changed
}

// hasRoomFor is false if setting the key would replace a value on the way to it.
func (d *document) hasRoomFor(key keyPath) bool {
	for i := range key {
		if at := d.find(key[:i]); at != nil && at.Value.Kind() != '{' {
			return false
		}
	}
	return true
}

// isBlank is true of a new key with nothing in it, as agents write for each project.
func (c change) isBlank() bool {
	value := reflect.ValueOf(c.is)
	isCollection := value.Kind() == reflect.Map || value.Kind() == reflect.Slice
	return c.was == nil && isCollection && value.Len() == 0
}
