package sshagent

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // OpenSSH hashes the names with it
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// Names returns, as known_hosts spells them, those of a policy's hosts that are one host with one port.
// A login is worth more than a connection, so no wildcard, preset or bare name brings one.
func Names(allowed []string) (names []string) {
	for _, text := range allowed {
		to, err := hosts.ParseTarget(text)
		if err != nil || to.Port == 0 {
			continue
		}
		for _, name := range spellings(to) {
			if to.Port != 22 {
				name = fmt.Sprintf("[%s]:%d", name, to.Port)
			}
			names = append(names, name)
		}
	}
	return names
}

// spellings has all names of the loopback, as a policy takes them for one host.
func spellings(to hosts.Target) []string {
	switch {
	case to.Name != "":
		return []string{to.Name}
	case to.Is("localhost"):
		return []string{"localhost", "127.0.0.1", "::1"}
	}
	return []string{to.Addr.String()}
}

// HostKeys returns the keys that the text of known_hosts files has for these names, less the revoked ones.
func HostKeys(knownHosts string, names []string) (keys []string) {
	var revoked []string
	for line := range strings.Lines(strings.ReplaceAll(knownHosts, "\ufeff", "")) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 3 || strings.HasPrefix(fields[0], "#"):
		case fields[0] == "@revoked" && len(fields) > 3:
			revoked = append(revoked, decode(fields[3]))
		case slices.ContainsFunc(names, func(name string) bool { return isAbout(fields[0], name) }):
			keys = append(keys, decode(fields[2]))
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" || slices.Contains(revoked, key) })
}

func isAbout(field, name string) bool {
	hashed, isHashed := strings.CutPrefix(field, "|1|")
	if !isHashed {
		return slices.Contains(strings.Split(strings.ToLower(field), ","), name)
	}
	salt, sum, _ := strings.Cut(hashed, "|")
	mac := hmac.New(sha1.New, []byte(decode(salt)))
	mac.Write([]byte(name))
	return string(mac.Sum(nil)) == decode(sum)
}

func decode(text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(data)
}
