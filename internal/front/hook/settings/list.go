package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// A list is a place in a settings file, and what Cordon keeps there.
type list struct {
	path  []string
	items []any
	// commands has the text in each item that names the binary.
	commands []string
	// ours knows an item's command, whatever binary and flags it was written with.
	ours func(command string) bool
}

// lists are an editor of a JSON file that others write to as well.
type lists []list

// find returns the way from the root to each of our items, or to our handler in a group.
func (l list) find(root *hujson.Value) (ways [][]*hujson.Value) {
	way := []*hujson.Value{root}
	for _, key := range l.path {
		root = member(root, key)
		if root == nil {
			return nil
		}
		way = append(way, root)
	}
	for _, item := range entries(root) {
		if l.ours(literal(item.value)) {
			ways = append(ways, append(slices.Clip(way), item.value))
		} else if handlers := member(item.value, "hooks"); handlers != nil {
			for _, handler := range entries(handlers) {
				if l.ours(literal(member(handler.value, "command"))) {
					ways = append(ways, append(slices.Clip(way), item.value, handlers, handler.value))
				}
			}
		}
	}
	return ways
}

// current reports whether the file has our items and no others of ours, in any layout.
func (l list) current(root *hujson.Value) bool {
	var have []any
	for _, way := range l.find(root) {
		item := way[len(l.path)+1].Clone()
		item.Standardize()
		have = append(have, json.RawMessage(item.Pack()))
	}
	return reflect.DeepEqual(plainData(have), plainData(l.items))
}

func plainData(v any) (data any) {
	text, _ := json.Marshal(v)
	_ = json.Unmarshal(text, &data)
	return data
}

// renew rewrites our commands where they stand, and reports whether that is all it takes.
func (l list) renew(d document) (document, bool) {
	root, err := d.parse()
	if err != nil || l.current(root) {
		return d, err == nil
	}
	ways := l.find(root)
	if len(ways) != len(l.commands) {
		return d, false
	}
	for i, way := range slices.Backward(ways) {
		v := way[len(way)-1]
		v = cmp.Or(member(v, "command"), v)
		d = d[:v.StartOffset] + document(hujson.String(l.commands[i])) + d[v.EndOffset:]
	}
	root, err = d.parse()
	return d, err == nil && l.current(root)
}

// strip removes our items, along with the containers that hold nothing else.
func (l list) strip(d document) (document, error) {
	for {
		root, err := d.parse()
		if err != nil {
			return d, err
		}
		ways := l.find(root)
		if len(ways) == 0 {
			return d, nil
		}
		way := ways[len(ways)-1]
		n := len(way) - 1
		group := len(l.path) + 1 // which is nothing without its handlers
		for ; n > 1; n-- {
			container := way[n-1]
			leftEmpty := len(entries(container)) == 1 || n-1 == group
			if !leftEmpty || commented(container) {
				break
			}
		}
		d = d.cut(way[n-1], way[n])
	}
}

func commented(v *hujson.Value) bool { return !hujson.Value{Value: v.Value}.IsStandard() }

// open gives a file that is empty, or has only comments, an object to add to.
func open(text string) (document, error) {
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return "", errors.New("it is not UTF-8 text")
	}
	newline := document(text).newline()
	for _, d := range []document{document(text + "{}" + newline), document(text + newline + "{}" + newline)} {
		if root, err := d.parse(); err == nil && root.StartOffset >= len(text) {
			return d, nil
		}
	}
	return document(text), nil
}

func (ls lists) install(text string) (string, error) {
	d, err := open(text)
	if err != nil {
		return "", err
	}
	for _, l := range ls {
		if renewed, done := l.renew(d); done {
			d = renewed
			continue
		}
		d, err = l.strip(d)
		if err != nil {
			return "", err
		}
		for _, item := range l.items {
			d, err = d.add(l.path, item)
			if err != nil {
				return "", err
			}
		}
	}
	return string(d), nil
}

func (ls lists) remove(text string) (string, error) {
	opened, err := open(text)
	d := opened
	for i := len(ls) - 1; i >= 0 && err == nil; i-- {
		d, err = ls[i].strip(d)
	}
	switch {
	case d == opened:
		return text, err
	case strings.Join(strings.Fields(string(d)), "") == "{}":
		return "", err
	}
	return string(d), err
}
