package fleet

import (
	"fmt"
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
type pace struct{ patience, absent, busy time.Duration }

var usualPace = pace{10 * time.Second, time.Minute, 10 * time.Minute}

func (p pace) tick() time.Duration { return p.patience / patientTicks }

// again is how often tickets are offered and the roll is called.
func (p pace) again() time.Duration { return p.patience / 10 }

// reply is how long a request to NATS or a claim may take.
func (p pace) reply() time.Duration { return p.patience / 4 }

func refuse(hint, format string, args ...any) error {
	return &cordon.Refusal{Gate: cordon.GateEnabled, Message: fmt.Sprintf(format, args...), Hint: hint}
}

// addresses quotes nothing of a URL that is wrong, as any part of it could be the password.
func (o Options) addresses() (all []*url.URL, err error) {
	for text := range strings.SplitSeq(o.URL, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || u.Scheme != "nats" && u.Scheme != "tls" || u.Hostname() == "" || u.Path != "" && u.Path != "/" || strings.ContainsAny(text, "?#") {
			return nil, refuse("write nats://HOST:PORT or tls://HOST:PORT, and percent-encode any password", "the NATS URL is malformed")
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
		return nil, refuse("use a tls:// URL, or --nats-plaintext on a network that you trust", "NATS at %s would carry commands and files without TLS", beyond)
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
