package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// A keyring has an agent's keys and logins, and what its run needs for them.
type keyring struct {
	// standIns has the stand-in of each value.
	standIns map[string]string
	bindings []secrets.Binding
	logins   []*login
	// env sets variables to stand-ins.
	env             []string
	hosts, requests []string
	// named has the hosts of the URLs that the person has set.
	named []string
}

func (k *keyring) standInFor(name, value string) string {
	if k.standIns == nil {
		k.standIns = map[string]string{}
	}
	if k.standIns[value] == "" {
		k.standIns[value] = secrets.StandIn(name, value)
	}
	return k.standIns[value]
}

func (h *Home) findKeys() error {
	for _, provider := range h.Providers {
		for _, name := range h.namesFor(provider) {
			if err := h.addProvider(provider, name); err != nil {
				return err
			}
		}
	}
	for _, described := range h.Logins {
		if err := h.addLogin(described); err != nil {
			return err
		}
	}
	return nil
}

// namesFor returns what the * in a provider's sources stands for.
func (h *Home) namesFor(provider Provider) (names []string) {
	for _, text := range slices.Concat(provider.URLs, provider.Keys) {
		s := parseSource(text)
		if star := slices.Index(s.key, "*"); star >= 0 {
			names = append(names, h.copies[s.file].original.keys(s.key[:star])...)
		}
	}
	if len(names) == 0 {
		return []string{"*"}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A found value has a name for messages, which is its variable's if it is in one.
type found struct {
	name, value string
	isVariable  bool
}

// lookUp reads a source, with star in place of its *. Only the person's variables and own files are sources.
func (h *Home) lookUp(text, star string) found {
	s := parseSource(text)
	if s.file != "" {
		if i := slices.Index(s.key, "*"); i >= 0 {
			s.key[i] = star
		}
		value := h.copies[s.file].original.text(s.key)
		s.variable = referenceIn(value)
		if s.indirect {
			s.variable = value
		}
		if s.variable == "" {
			return found{name: s.file + ":" + s.key.String(), value: value}
		}
	}
	return found{name: s.variable, value: strings.TrimSpace(h.person.Getenv(s.variable)), isVariable: true}
}

// referenceIn returns the variable in a setting such as "Bearer ${NAME}", "{env:NAME}" or "$NAME".
func referenceIn(value string) string {
	for _, opening := range []string{"${", "{env:"} {
		if _, rest, found := strings.Cut(value, opening); found {
			name, _, _ := strings.Cut(rest, "}")
			name, _, _ = strings.Cut(name, ":-")
			return name
		}
	}
	name, found := strings.CutPrefix(value, "$")
	if found && name == strings.ToUpper(name) {
		return name
	}
	return ""
}

// isPlaceholder is true of a word such as "ollama", which servers with no keys take, and which their answers have too.
func isPlaceholder(value string) bool {
	const shortest, word = 6, 12
	return len(value) < shortest || len(value) < word && strings.Trim(value, "abcdefghijklmnopqrstuvwxyz-") == ""
}

// An origin is some hosts that may be sent a key.
type origin struct {
	hosts []string
	plain bool
}

// originsOf returns the listed hosts and those of the URLs, and allows the latter.
func (h *Home) originsOf(listed, urls []string, star string) (origins []origin, err error) {
	if len(listed) > 0 {
		origins = []origin{{hosts: listed}}
	}
	for _, source := range urls {
		address := h.lookUp(source, star)
		if address.value == "" {
			continue
		}
		o, _, err := h.keys.allowURL(address.value)
		if err != nil && star == "*" { // one server among many need not stop the agent
			return nil, cordon.GatePolicy.Refuse("write it as https://HOST/PATH", "%s %v", address.name, err)
		}
		if err == nil {
			origins, h.keys.named = append(origins, o), append(h.keys.named, o.hosts...)
		}
	}
	return origins, nil
}

// allowURL lets the agent reach a server that the person has named.
func (k *keyring) allowURL(text string) (o origin, path string, err error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return o, "", errors.New("is not an HTTP URL")
	}
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	target, err := hosts.ParseTarget(net.JoinHostPort(address.Hostname(), port))
	if err != nil {
		return o, "", errors.New("has no valid host")
	}
	o = origin{hosts: []string{target.String()}, plain: address.Scheme == "http"}
	k.hosts = slices.Concat(k.hosts, o.hosts)
	return o, cmp.Or(address.EscapedPath(), "/"), nil
}

// privateAddresses returns those of a company's gateway, to which a name may lead only if they are allowed too.
func privateAddresses(ctx context.Context, host string) (allowed []string) {
	target, err := hosts.ParseTarget(host)
	if err != nil || target.Name == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", target.Name) // a connection reports the failure
	for _, address := range addresses {
		if class := hosts.ClassOf(address); class == hosts.Private || class == hosts.Loopback {
			allowed = append(allowed, netip.AddrPortFrom(address.Unmap(), target.Port).String())
		}
	}
	return allowed
}

func (h *Home) addProvider(provider Provider, star string) error {
	k := &h.keys
	origins, err := h.originsOf(provider.Hosts, provider.URLs, star)
	if err != nil {
		return err
	}
	for _, source := range provider.Keys {
		key := h.lookUp(source, star)
		if key.value == "" {
			continue
		}
		k.hosts = append(k.hosts, provider.Hosts...)
		shown := key.value
		if !isPlaceholder(key.value) {
			if _, err := secrets.Clean(key.value); err != nil {
				return cordon.GatePolicy.Refuse("fix it, or unset it", "the key %s cannot be used: %v", key.name, err)
			}
			shown = k.standInFor(key.name, key.value)
			k.bind(secrets.Binding{Name: key.name, StandIn: shown, Value: key.value}, origins)
		}
		if key.isVariable {
			k.env = append(k.env, key.name+"="+shown)
		}
	}
	return nil
}

func (k *keyring) bind(binding secrets.Binding, origins []origin) {
	for _, o := range origins {
		binding.Hosts, binding.PlainHTTP = o.hosts, o.plain
		k.bindings = append(k.bindings, binding)
	}
}
