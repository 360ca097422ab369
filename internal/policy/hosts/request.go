package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// RequestHint says how a request rule is written.
const RequestHint = "write METHOD HOST[:PORT]/PATH, such as 'GET api.github.com/repos/me/**', " +
	"or a preset such as @npm:download"

// These keep a rule for GET or HEAD to what only reads.
const (
	WebSocket = "WEBSOCKET"
	WithBody  = "-WITH-BODY"
)

// A Request is what a command asks of a host over HTTP.
type Request struct {
	// Method is [WebSocket] or ends in [WithBody] for a GET or a HEAD that is a way to upload.
	Method string
	To     Target
	// Path is percent-encoded, and has no query.
	Path string
}

// String returns METHOD HOST:PORT/PATH. As a rule, that allows this request and no other.
func (r Request) String() string {
	return r.Method + " " + r.To.String() + strings.ReplaceAll(EscapePath(r.Path), "*", "%2A")
}

// Check says, as the end of a sentence, why a request may not be passed on under any rule.
func (r Request) Check() error {
	if err := checkMethod(r.Method); err != nil {
		return err
	}
	_, err := splitPath(r.Path)
	return err
}

func checkMethod(method string) error {
	if method == "" || len(method) > 32 || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
		return errors.New("has a method that is not a word in capitals")
	}
	// The first two echo a request, and the others start what no rule could judge.
	if slices.Contains([]string{"TRACE", "TRACK", "CONNECT", "PRI"}, method) {
		return errors.New("has the method " + method + ", which is never passed on")
	}
	return nil
}

// A RequestRule matches requests by method, host and path.
type RequestRule struct {
	// Host is never all hosts.
	Host Pattern
	// method is empty for any.
	method   string
	segments []segment
	// anyEnding is set by a final **.
	anyEnding bool
}

// A segment is one part of a rule's path: decoded text, or a *.
type segment struct {
	text string
	wild bool
}

// RequestRules allow what any of them matches.
type RequestRules []RequestRule

// ParseRequests reads rules and download-only presets. Its error quotes the first bad one.
func ParseRequests(texts ...string) (RequestRules, error) {
	var rules RequestRules
	for _, text := range texts {
		expanded, err := expandDownloads(text)
		if err != nil {
			return nil, err
		}
		for _, one := range expanded {
			rule, err := parseRequestRule(one)
			if err != nil {
				return nil, fmt.Errorf("the request rule %.300q %w", text, err)
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func parseRequestRule(text string) (rule RequestRule, err error) {
	fields := strings.Fields(text)
	if len(fields) != 2 {
		return rule, errors.New("is not a method, a space, and a host with a path")
	}
	if fields[0] != Any {
		rule.method = strings.ToUpper(fields[0])
		if err := checkMethod(rule.method); err != nil {
			return rule, err
		}
	}
	host, path, hasPath := strings.Cut(fields[1], "/")
	switch {
	case strings.HasSuffix(host, ":") && strings.HasPrefix(path, "/"):
		return rule, errors.New("has a scheme; start with the host")
	case !hasPath:
		return rule, errors.New("has no path; /** is every path")
	case strings.ContainsAny(path, "?#"):
		return rule, errors.New("has a query, and rules look only at the path")
	}
	rule.Host, err = parsePattern(host)
	if err != nil {
		return rule, fmt.Errorf("has a host that %w", err)
	}
	if rule.Host.everyName() {
		return rule, errors.New("is for every host; name one, or *.domain")
	}
	rule.Host.forRequests = true
	return rule, rule.takePath(path)
}

// takePath gets a path without its first slash.
func (r *RequestRule) takePath(path string) error {
	decoded, err := splitPath("/" + path)
	if err != nil {
		return err
	}
	for i, written := range strings.Split(path, "/") {
		switch {
		case written == "**" && i == len(decoded)-1:
			r.anyEnding = true
		case written != "*" && strings.Contains(written, "*"):
			return errors.New("has a * that is not a whole segment, or a ** that is not the last")
		default:
			r.segments = append(r.segments, segment{decoded[i], written == "*"})
		}
	}
	return nil
}

// covers reports whether r matches all that other does.
func (r RequestRule) covers(other RequestRule) bool {
	if r.method != "" && r.method != other.method {
		return false
	}
	if !r.Host.covers(other.Host) || len(other.segments) < len(r.segments) {
		return false
	}
	goesOn := other.anyEnding || len(other.segments) > len(r.segments)
	if goesOn && !r.anyEnding {
		return false
	}
	return slices.EqualFunc(r.segments, other.segments[:len(r.segments)], segment.covers)
}

func (s segment) covers(other segment) bool {
	if s.wild {
		return other.wild || isOneSegment(other.text)
	}
	return s == other
}

// Allows reports whether a rule matches the request. None matches one that fails [Request.Check].
func (rules RequestRules) Allows(request Request) bool {
	return request.Check() == nil && rules.Covers(request.String())
}

// Covers reports whether the rules allow all that the rule or preset in text does.
func (rules RequestRules) Covers(text string) bool {
	wanted, err := ParseRequests(text)
	return err == nil && !slices.ContainsFunc(wanted, func(theirs RequestRule) bool {
		return !slices.ContainsFunc(rules, func(ours RequestRule) bool { return ours.covers(theirs) })
	})
}

// Hosts returns the hosts that the rules are about.
func (rules RequestRules) Hosts() (list List) {
	for _, rule := range rules {
		if !slices.Contains(list, rule.Host) {
			list = append(list, rule.Host)
		}
	}
	return list
}

// AdmitsRequests is [List.Admits] for the hosts of a request rule or preset.
func (l List) AdmitsRequests(text string) bool {
	rules, err := ParseRequests(text)
	return err == nil && l.hasAll(rules.Hosts(), Pattern.admits)
}

// Includes reports whether the list allows all that another does.
func (l List) Includes(other List) bool { return l.hasAll(other, Pattern.covers) }

// Bounds returns the list's names, *.domains and ranges of addresses, without their ports.
func (l List) Bounds() (domains []string, ranges []netip.Prefix) {
	for _, p := range l {
		switch {
		case p.prefix.IsValid():
			ranges = append(ranges, p.prefix)
		case p.below:
			domains = append(domains, "*."+p.name)
		default:
			domains = append(domains, p.name)
		}
	}
	return domains, ranges
}

// HasEveryHost reports whether the list has * or @internet.
func (l List) HasEveryHost() bool { return slices.ContainsFunc(l, Pattern.everyName) }

// Is reports whether text, such as a Host header or a TLS server name, names the target. It may leave out the port.
func (t Target) Is(text string) bool {
	named, err := parsePattern(text)
	isOneHost := !named.below && !strings.Contains(text, "/")
	return err == nil && isOneHost && named.matches(t)
}

// WithHTTPSPort returns a rule with the port 443, if it is one rule and has no port.
func WithHTTPSPort(text string) string {
	if rule, err := parseRequestRule(text); err != nil || rule.Host.port != 0 {
		return text
	}
	return strings.Replace(text, "/", ":443/", 1)
}
