package egress

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/proxy"

	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// Upstream is the proxy settings of Cordon's own environment.
type Upstream struct{ http, https, all, except string }

// UpstreamFrom reads the usual variables, of which the lower-case one wins.
func UpstreamFrom(getenv func(string) string) Upstream {
	get := func(name string) string {
		return strings.TrimSpace(cmp.Or(getenv(name), getenv(strings.ToUpper(name))))
	}
	return Upstream{http: get("http_proxy"), https: get("https_proxy"), all: get("all_proxy"), except: get("no_proxy")}
}

// proxyFor returns nil for a target that is dialled directly. pin is the
// address that its name is pinned to, if it is.
func (u Upstream) proxyFor(to hosts.Target, pin netip.Addr) (*url.URL, error) {
	setting := cmp.Or(u.https, u.all, u.http)
	switch to.Port {
	case 80:
		setting = cmp.Or(u.http, u.all)
	case 443:
		setting = cmp.Or(u.https, u.all)
	}
	loopback := to.Addr.IsLoopback() || pin.IsLoopback()
	if setting == "" || loopback || u.exempts(to) {
		return nil, nil
	}
	if !strings.Contains(setting, "://") {
		setting = "http://" + setting
	}
	// The setting may hold a password, so no error quotes it.
	address, err := url.Parse(setting)
	if err != nil || address.Hostname() == "" {
		return nil, errors.New("the proxy in Cordon's environment is not a URL such as http://proxy:3128")
	}
	if strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
		return nil, errors.New("the login of the proxy in Cordon's environment holds /, ? or #; " +
			"write them as %2F, %3F and %23")
	}
	port, known := map[string]string{"http": "80", "socks5": "1080", "socks5h": "1080"}[address.Scheme]
	if !known {
		return nil, errors.New("the proxy in Cordon's environment is neither http:// nor socks5://")
	}
	address.Host = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
	return address, nil
}

func (u Upstream) exempts(to hosts.Target) bool {
	for entry := range strings.FieldsFuncSeq(u.except, func(r rune) bool { return r == ',' || r == ' ' }) {
		domain := strings.TrimPrefix(strings.TrimPrefix(entry, "*."), ".")
		itself, _ := hosts.Parse(domain)
		below, _ := hosts.Parse("*." + domain)
		if entry == hosts.Any || itself.Allows(to) || below.Allows(to) {
			return true
		}
	}
	return false
}

// connected hands a library the connection that is already made.
type connected struct{ conn net.Conn }

func (c connected) Dial(string, string) (net.Conn, error) { return c.conn, nil }

func (d *dialer) tunnel(ctx context.Context, through *url.URL, to hosts.Target) (net.Conn, error) {
	conn, err := d.dial(ctx, through.Host)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	if through.Scheme == "http" {
		err = connectThrough(conn, through.User, to)
	} else {
		err = socksThrough(conn, through, to)
	}
	if !keep() {
		err = cmp.Or(err, ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy at %s: %w", through.Host, err)
	}
	return conn, nil
}

func socksThrough(conn net.Conn, through *url.URL, to hosts.Target) error {
	socks, err := proxy.FromURL(through, connected{conn})
	if err != nil {
		return err
	}
	_, err = socks.Dial("tcp", to.String())
	return err
}

// connectThrough does without net/http, whose start-up every run would pay for.
func connectThrough(conn net.Conn, login *url.Userinfo, to hosts.Target) error {
	const maxHead = 16 << 10
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", to)
	if password, _ := login.Password(); login != nil {
		credentials := base64.StdEncoding.EncodeToString([]byte(login.Username() + ":" + password))
		request += "Proxy-Authorization: Basic " + credentials + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	// A byte at a time, since what follows the head is the server's.
	var head []byte
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		head = append(head, 0)
		if len(head) > maxHead {
			return errors.New("its answer is too long")
		}
		if _, err := io.ReadFull(conn, head[len(head)-1:]); err != nil {
			return err
		}
	}
	status, _, _ := strings.Cut(string(head), "\n")
	fields := strings.Fields(status)
	if len(fields) < 2 || !strings.HasPrefix(fields[0], "HTTP/") || fields[1][0] != '2' {
		return fmt.Errorf("it answered CONNECT with %.80q", strings.TrimSpace(status))
	}
	return nil
}
