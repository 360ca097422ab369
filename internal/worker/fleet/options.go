package fleet

import (
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cordon-run/cordon"
)

// Options say how to reach a fleet.
type Options struct {
	// URL is nats://HOST:PORT or tls://HOST:PORT, with any user and password, or several with commas between.
	URL               string
	CredsFile, CAFile string
	// Token is the workers' own, if they have one.
	Token string
	// Plaintext waives TLS beyond the loopback.
	Plaintext bool
	// Name tells apart the fleets that share a NATS. The default is "cordon".
	Name string

	pace pace
}

// A pace says how long to wait: for a word from the other end of a line, for
// any worker to exist, and for one of them to be free.
type pace struct{ silence, absent, busy time.Duration }

var usualPace = pace{10 * time.Second, time.Minute, 10 * time.Minute}

func (p pace) tick() time.Duration { return p.silence / silentTicks }

// again is how often tickets are offered and the roll is called.
func (p pace) again() time.Duration { return p.silence / 10 }

// reply is how long a request to NATS or a claim may take.
func (p pace) reply() time.Duration { return p.silence / 4 }

func isServerURL(u *url.URL) bool {
	if u.Scheme != "nats" && u.Scheme != "tls" {
		return false
	}
	return u.Hostname() != "" && (u.Path == "" || u.Path == "/")
}

// addresses quotes nothing of a URL that is wrong, as any part of it could be the password.
func (o Options) addresses() (all []*url.URL, err error) {
	for text := range strings.SplitSeq(o.URL, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || !isServerURL(u) || strings.ContainsAny(text, "?#") {
			return nil, cordon.GateEnabled.Refuse("write nats://HOST:PORT or tls://HOST:PORT, and percent-encode any password",
				"the NATS URL is malformed")
		}
		all = append(all, u)
	}
	return all, nil
}

func (o Options) security() (options []nats.Option, err error) {
	all, err := o.addresses()
	if err != nil {
		return nil, err
	}
	secure, beyond := o.CAFile != "", ""
	for _, u := range all {
		secure = secure || u.Scheme == "tls"
		if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() && u.Hostname() != "localhost" {
			beyond = u.Host
		}
	}
	switch {
	case secure:
		options = append(options, nats.Secure())
	case o.Plaintext:
	case beyond != "":
		return nil, cordon.GateEnabled.Refuse("use a tls:// URL, or --nats-plaintext on a network that you trust",
			"NATS at %s would carry commands and files without TLS", beyond)
	default:
		options = append(options, nats.IgnoreDiscoveredServers()) // a cluster could lead off the loopback
	}
	if o.CAFile != "" {
		options = append(options, nats.RootCAs(o.CAFile))
	}
	if o.CredsFile != "" {
		options = append(options, nats.UserCredentials(o.CredsFile))
	}
	return options, nil
}
