// Package environ works on lists of NAME=VALUE and builds a command's environment.
package environ

import (
	"runtime"
	"slices"
	"strings"
)

// same compares names. Windows ignores their case, and calls PATH Path.
func same(a, b string) bool { return a == b || runtime.GOOS == "windows" && strings.EqualFold(a, b) }

// Lookup returns the last value of a variable.
func Lookup(env []string, name string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if key, value, ok := strings.Cut(entry, "="); ok && same(key, name) {
			return value, true
		}
	}
	return "", false
}

// Get returns the last value of a variable, or "".
func Get(env []string, name string) string {
	value, _ := Lookup(env, name)
	return value
}

// Set returns a copy of env in which the variable has this value.
func Set(env []string, name, value string) []string {
	others := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return len(entry) > len(name) && same(entry[:len(name)+1], name+"=")
	})
	return append(others, name+"="+value)
}

// Build returns the variables of host that allow names, then extra, in which a
// name with no value copies the host's. It may end in *, as in allow.
func Build(host, allow, extra []string) []string {
	var env []string
	for _, entry := range host {
		if name, value, ok := strings.Cut(entry, "="); ok && Allowed(name, allow) {
			env = append(env, name+"="+passed(name, value, allow))
		}
	}
	for _, entry := range extra {
		name, value, ok := strings.Cut(entry, "=")
		if !ok && strings.HasSuffix(name, "*") {
			env = Build(nil, nil, slices.Concat(env, Build(host, []string{name}, nil)))
			continue
		}
		if !ok {
			value, ok = Lookup(host, name)
		}
		if ok {
			env = Set(env, name, value)
		}
	}
	return env
}

// Allowed reports whether an allow-list covers a variable.
func Allowed(name string, allow []string) bool {
	return slices.ContainsFunc(allow, func(pattern string) bool {
		return same(name, pattern) || matchesWildcard(name, pattern)
	})
}

// Covers reports whether a name, or one that ends in *, takes in another. Unlike [Allowed], it covers secrets too.
func Covers(pattern, name string) bool {
	prefix, wild := strings.CutSuffix(pattern, "*")
	if !wild || len(name) < len(prefix) {
		return same(pattern, name)
	}
	return same(name[:len(prefix)], prefix)
}

// matchesWildcard is false for a name that looks like a secret's, which has to be allowed in full.
func matchesWildcard(name, pattern string) bool {
	return strings.HasSuffix(pattern, "*") && Covers(pattern, name) && !SecretName(name)
}

// SecretName reports whether a variable or option of this name is likely to
// hold a secret.
func SecretName(name string) bool {
	if strings.HasSuffix(name, "Key") { // accessKey
		return true
	}
	name = strings.ToUpper(name)
	parts := []string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "COOKIE"}
	for _, part := range parts {
		if strings.Contains(name, part) {
			return true
		}
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '_' || r == '-' || r == '.' }) {
		if slices.Contains([]string{"KEY", "PASS", "AUTH", "AUTHORIZATION", "PAT", "DSN"}, word) {
			return true
		}
	}
	return strings.HasSuffix(name, "_PWD")
}

// IsShellName reports whether a shell can set a variable of this name.
func IsShellName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	return name != "" && name[0] > '9' && strings.Trim(name, allowed) == ""
}

// IsFunctionName is [IsShellName] with the separators that bash also takes in a function's name.
func IsFunctionName(name string) bool {
	plain := strings.NewReplacer("-", "_", ":", "_", ".", "_").Replace(name)
	return IsShellName(plain) && IsShellName(name[:1])
}
