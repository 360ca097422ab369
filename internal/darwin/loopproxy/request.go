package loopproxy

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"

	"github.com/cordon-run/cordon/internal/policy/hosts"
)

const maxHead = 64 << 10

type request struct {
	to            hosts.Target
	tunnel        bool
	authorization string
	// first is what the host gets ahead of the rest of the connection.
	first []byte
}

// readRequest reads only the head, so that a body goes on as it was framed.
func readRequest(from io.Reader) (*request, error) {
	buffered := bufio.NewReader(io.LimitReader(from, maxHead))
	head := textproto.NewReader(buffered)
	line, _ := head.ReadLine()
	words := strings.Split(line, " ")
	if len(words) != 3 || words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0" {
		return nil, errors.New("this is an HTTP proxy")
	}
	fields, err := head.ReadMIMEHeader()
	if err != nil {
		return nil, errors.New("the request's head is malformed or too long")
	}
	r := &request{tunnel: words[0] == http.MethodConnect, authorization: fields.Get("Proxy-Authorization")}
	var first bytes.Buffer
	target := words[1]
	if !r.tunnel {
		address, err := url.Parse(target)
		if err != nil || address.Scheme != "http" {
			return nil, errors.New("ask for an http:// URL, or use CONNECT")
		}
		target = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "80"))
		fmt.Fprintf(&first, "%s %s %s\r\n", words[0], address.RequestURI(), words[2])
		forward(&first, http.Header(fields), address.Host)
	}
	r.to, err = hosts.ParseTarget(target)
	if err != nil {
		return nil, err
	}
	if r.to.Port == 0 {
		return nil, errors.New("the host has no port")
	}
	rest, _ := buffered.Peek(buffered.Buffered())
	r.first = append(first.Bytes(), rest...)
	return r, nil
}

// forward asks the host to close, as the client's next request could be for another.
func forward(to *bytes.Buffer, fields http.Header, host string) {
	fields.Del("Proxy-Authorization")
	fields.Del("Proxy-Connection")
	fields.Set("Host", host)
	if fields.Get("Upgrade") == "" {
		fields.Set("Connection", "close")
	}
	_ = fields.Write(to) // a buffer takes all
	to.WriteString("\r\n")
}

func (r *request) loggedInAs(login string) bool {
	scheme, given, _ := strings.Cut(r.authorization, " ")
	want := base64.StdEncoding.EncodeToString([]byte(login))
	return strings.EqualFold(scheme, "Basic") && subtle.ConstantTimeCompare([]byte(given), []byte(want)) == 1
}
