package sshagent

import (
	"bytes"
	"slices"
)

// The numbers of OpenSSH's PROTOCOL.agent, and of RFC 4252.
const (
	agentFailure      = 5
	agentSuccess      = 6
	requestIdentities = 11
	signRequest       = 13
	extension         = 27
	userAuthRequest   = 50
)

// A session is what one client has proved.
type session struct {
	hostKeys []string
	// id is nil until an allowed host is shown to have signed it.
	id, hostKey []byte
}

// admits reports whether a message may go to the person's agent.
func (s *session) admits(message []byte) bool {
	r := &reader{rest: message}
	switch r.number(1) {
	case extension:
		return r.text() == "session-bind@openssh.com" && s.bind(r)
	case requestIdentities:
		return s.id != nil
	case signRequest:
		key, data := r.bytes(), r.bytes()
		r.number(4) // flags
		return r.whole() && s.isLogin(key, data)
	}
	return false
}

// bind takes a host's signature of a session's identifier, which no other host's session can have.
func (s *session) bind(r *reader) bool {
	hostKey, id, signature, forwarding := r.bytes(), r.bytes(), r.bytes(), r.number(1)
	s.id = nil
	if forwarding != 0 {
		s.hostKeys = nil // all that follows comes from the other end
	}
	if r.whole() && slices.Contains(s.hostKeys, string(hostKey)) && verifies(hostKey, id, signature) {
		s.id, s.hostKey = id, hostKey
	}
	return s.id != nil
}

// isLogin reports whether a signature of data would be good for a login in this session, and nothing else.
func (s *session) isLogin(key, data []byte) bool {
	r := &reader{rest: data}
	if s.id == nil || !bytes.Equal(r.bytes(), s.id) || r.number(1) != userAuthRequest {
		return false
	}
	r.bytes() // the user
	service, method, signed := r.text(), r.text(), r.number(1)
	r.bytes() // the algorithm
	if service != "ssh-connection" || signed != 1 || !bytes.Equal(r.bytes(), key) {
		return false
	}
	if method == "publickey-hostbound-v00@openssh.com" {
		return bytes.Equal(r.bytes(), s.hostKey) && r.whole()
	}
	return method == "publickey" && r.whole()
}
