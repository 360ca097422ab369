package sshagent

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// fields encodes a string with its length, and a rune as one byte.
func fields(values ...any) (message []byte) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			message = append(message, ssh.Marshal(struct{ Text string }{text})...)
		} else {
			message = append(message, byte(value.(int)))
		}
	}
	return message
}

func TestOnlyALoginInABoundSessionIsSigned(t *testing.T) {
	_, edwards, _ := ed25519.GenerateKey(nil)
	curve, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	primes, _ := rsa.GenerateKey(rand.Reader, 1024)
	sign := func(data []byte) []byte { return fields(signRequest, "key", string(data), "") }
	login := func(id string) []byte {
		return sign(fields(id, userAuthRequest, "git", "ssh-connection", "publickey", 1, "ssh-ed25519", "key"))
	}
	for algorithm, key := range map[string]crypto.Signer{"ssh-ed25519": edwards, "ecdsa-sha2-nistp384": curve, "rsa-sha2-512": primes} {
		host, _ := ssh.NewSignerFromSigner(key)
		signature, _ := host.(ssh.AlgorithmSigner).SignWithAlgorithm(rand.Reader, []byte("id"), algorithm)
		bind := func(id string, forwarding int) []byte {
			return fields(extension, "session-bind@openssh.com", string(host.PublicKey().Marshal()), id, string(ssh.Marshal(signature)), forwarding)
		}
		public := " " + string(ssh.MarshalAuthorizedKey(host.PublicKey()))
		known := knownhosts.HashHostname("a.test") + public + "x,[b.test]:2222" + public
		check := func(want bool, known, allowed string, messages ...[]byte) {
			t.Helper()
			s, got := &session{hostKeys: HostKeys(known, Names([]string{allowed}))}, false
			for _, message := range messages {
				got = s.admits(message)
			}
			if got != want {
				t.Errorf("%s, %s: admitted is %v", algorithm, allowed, got)
			}
		}
		good := bind("id", 0)
		for _, allowed := range []string{"a.test:22", "b.test:2222"} {
			check(true, known, allowed, good, login("id"))
		}
		for _, allowed := range []string{"a.test", "b.test:22", "*.test:22", "@internet"} {
			check(false, known, allowed, good, login("id"))
		}
		const hostBound = "publickey-hostbound-v00@openssh.com"
		for named, want := range map[string]bool{string(host.PublicKey().Marshal()): true, "key": false} {
			data := fields("id", userAuthRequest, "git", "ssh-connection", hostBound, 1, "ssh-ed25519", "key", named)
			check(want, known+"a.test ssh-ed25519 a2V5\n", "a.test:22", good, sign(data))
		}
		check(false, known+"@revoked *"+public, "a.test:22", good, login("id"))
		for _, messages := range [][][]byte{
			{login("")}, {{requestIdentities}}, {good, login("other")}, {bind("other", 0), login("other")},
			{bind("id", 1), good, login("id")}, {good, sign([]byte("SSHSIG"))}, {good, {19}}, {good, slices.Concat(login("id"), []byte{0})},
		} {
			check(false, known, "a.test:22", messages...)
		}
		for i := range len(good) {
			check(false, known, "a.test:22", good[:i], login("id"))
			check(false, known, "a.test:22", good, login("id")[:i%len(login("id"))])
		}
	}
}

func TestTheLoopbackIsKnownUnderEachOfItsNames(t *testing.T) {
	const known = "[localhost]:2222 ssh-ed25519 a2V5\n"
	for host, want := range map[string]int{"localhost:2222": 1, "127.0.0.1:2222": 1, "localhost:22": 0, "192.0.2.1:2222": 0} {
		if keys := HostKeys(known, Names([]string{host})); len(keys) != want {
			t.Errorf("%s has the keys %q", host, keys)
		}
	}
}
