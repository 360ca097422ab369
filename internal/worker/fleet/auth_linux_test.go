package fleet

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/natstest"
)

// These are the permissions in docs/reference/fleet.md#nats-permissions.
var (
	serverMay = jwt.Permissions{
		Pub: jwt.Permission{Allow: []string{"cordon.cordon.ticket.>", "cordon.cordon.worker.>", "cordon.cordon.peer.>"}},
		Sub: jwt.Permission{Allow: []string{"cordon.cordon.server.>", "cordon.cordon.peer.>"}},
	}
	workerMay = jwt.Permissions{
		Pub: jwt.Permission{Allow: []string{
			"cordon.cordon.server.>", "$JS.API.STREAM.CREATE.cordon-cordon", "$JS.API.CONSUMER.*.cordon-cordon.workers",
			"$JS.API.CONSUMER.MSG.NEXT.cordon-cordon.workers", "$JS.ACK.>",
		}},
		Sub: jwt.Permission{Allow: []string{"cordon.cordon.worker.>"}},
	}
)

func (r *rig) refuses(o Options, words string) {
	r.Helper()
	_, err := Connect(r.Context(), o)
	r.expect(err != nil && strings.Contains(err.Error(), words) && !strings.Contains(err.Error(), fakePassword), words, err)
}

func TestCredentialsWithTheDocumentedPermissions(t *testing.T) {
	r := &rig{T: t, Home: fixture.New(t)}
	newKey := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(kind)
		fixture.Must(t, err)
		public, _ := pair.PublicKey()
		return pair, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		fixture.Must(t, err)
		return token
	}
	operator, operatorID := newKey(nkeys.PrefixByteOperator)
	account, accountID := newKey(nkeys.PrefixByteAccount)
	_, systemID := newKey(nkeys.PrefixByteAccount)
	accounts, claims := &server.MemAccResolver{}, jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: 64 << 20, Streams: 1, Consumer: 1}
	fixture.Must(t, accounts.Store(accountID, sign(claims, operator)))
	fixture.Must(t, accounts.Store(systemID, sign(jwt.NewAccountClaims(systemID), operator)))
	r.nats = natstest.Start(t, func(o *server.Options) {
		o.TrustedKeys, o.AccountResolver, o.SystemAccount = []string{operatorID}, accounts, systemID
	})
	as := func(may jwt.Permissions) Options {
		user, id := newKey(nkeys.PrefixByteUser)
		claims := jwt.NewUserClaims(id)
		claims.Permissions = may
		seed, _ := user.Seed()
		text, err := jwt.FormatUserConfig(sign(claims, account), seed)
		fixture.Must(t, err)
		r.Write("$OUT/"+id, string(text))
		return Options{URL: r.nats.URL, CredsFile: r.Out + "/" + id, pace: steady}
	}

	r.refuses(Options{URL: r.nats.URL}, "Authorization")
	r.refuses(as(workerMay), "Permissions")
	r.options = as(workerMay)
	r.work(part{})
	r.use(as(serverMay))
	r.start("echo ran").prints("ran\n")
	_, err := r.fleet.Serve("a", func(request []byte) []byte { return request })
	fixture.Must(t, err)
	_, err = r.fleet.Ask(t.Context(), "a", nil)
	fixture.Must(t, err)
	fixture.Must(t, r.fleet.nats.LastError())
}

func TestAPasswordOverTLS(t *testing.T) {
	r := newRig(t, steady)
	public, key, err := ed25519.GenerateKey(nil)
	fixture.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	fixture.Must(t, err)
	r.Write("$OUT/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	secure := natstest.Start(t, func(o *server.Options) {
		o.Username, o.Password, o.TLSTimeout = "u", fakePassword, 30
		o.TLSConfig = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	})
	at := func(s *natstest.Server, password string) Options {
		return Options{URL: strings.Replace(s.URL, "nats://", "tls://u:"+password+"@", 1), CAFile: r.Out + "/ca.pem", pace: steady}
	}
	r.refuses(at(secure, fakePassword+"x"), "Authorization")
	r.refuses(at(r.nats, fakePassword), "secure connection")
	r.refuses(Options{URL: at(secure, fakePassword).URL}, "certificate")
	r.refuses(Options{URL: r.nats.URL, Name: "a.>"}, "name")
	r.options = at(secure, fakePassword)
	r.use(r.options)
	r.work(part{})
	r.start("echo ran").prints("ran\n")
}

func TestAWorkerNeedsJetStream(t *testing.T) {
	s := natstest.Start(t, func(o *server.Options) { o.JetStream = false })
	err := Work(t.Context(), Options{URL: s.URL}, part{State: fixture.Temp(t)}.server(), 0, func(string) { t.Fatal("it joined") })
	if err == nil || !strings.Contains(err.Error(), "queue cannot be opened") {
		t.Errorf("got %v", err)
	}
}
