package local

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// registry serves $OUT/site over TLS as registry.test, with the certificate in $OUT/ca.pem.
func (r *rig) registry() (host string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	fixture.Must(r, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "registry.test"}, DNSNames: []string{"registry.test"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	fixture.Must(r, err)
	r.Write("$OUT/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(r.Out + "/site")))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	server.StartTLS()
	r.Cleanup(server.Close)
	r.policy.Network.Resolve = []string{"registry.test=127.0.0.1"}
	return "registry.test:" + fixture.Port(server.Listener)
}

// Each tool checks the server's own certificate, so TLS went through untouched.
func TestPackageManagersInstallFromAnAllowedHost(t *testing.T) {
	for name, c := range map[string]struct{ publish, install string }{
		"curl": {`echo hello >f`, `curl -sf --cacert $OUT/ca.pem https://HOST/f | grep hello`},
		"git": {
			`git init -q src; git -C src commit -qm one --allow-empty; git clone -q --bare src r.git; git -C r.git update-server-info`,
			`GIT_SSL_CAINFO=$OUT/ca.pem git clone -q https://HOST/r.git && git -C r log | grep one`,
		},
		"npm": {
			`mkdir package; echo '{"name":"tiny","version":"1.0.0"}' >package/package.json; echo 'console.log("hello")' >package/index.js
			tar czf tiny.tgz package
			echo '{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0","dist":{"tarball":"https://HOST/tiny.tgz"}}}}' >tiny`,
			`echo {} >package.json; npm install --no-audit --cafile $OUT/ca.pem --registry https://HOST/ tiny && node -e 'require("tiny")' | grep hello`,
		},
		"pip": {
			`mkdir -p simple/tiny tiny-1.0.dist-info; echo 'print("hello")' >tiny.py; cd tiny-1.0.dist-info
			printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' >METADATA; printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL; touch RECORD
			cd ..; python3 -m zipfile -c simple/tiny/tiny-1.0-py3-none-any.whl tiny.py tiny-1.0.dist-info; python3 -m venv $WS/env`,
			`env/bin/pip install -q --disable-pip-version-check --cert $OUT/ca.pem -i https://HOST/simple tiny && env/bin/python -c 'import tiny' | grep hello`,
		},
		"go": {
			`m=example.test/tiny; mkdir -p $m/@v $m@v1.0.0; echo "module $m" | tee $m/@v/v1.0.0.mod >$m@v1.0.0/go.mod; echo 'package tiny' >$m@v1.0.0/t.go
			echo '{"Version":"v1.0.0"}' >$m/@v/v1.0.0.info
			python3 -c "import zipfile; z = zipfile.ZipFile('$m/@v/v1.0.0.zip', 'w'); [z.write('$m@v1.0.0/' + f) for f in ('go.mod', 't.go')]; z.close()"`,
			`SSL_CERT_FILE=$OUT/ca.pem GOPROXY=https://HOST GOSUMDB=off go mod download -json example.test/tiny@v1.0.0 | grep '"Sum"'`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, asked := newNetRig(t)
			host := r.registry()
			r.Sh("mkdir $OUT/site; cd $OUT/site; " + strings.ReplaceAll(c.publish, "HOST", host))
			install := strings.ReplaceAll(c.install, "HOST", host)
			result := r.denied(install, "connect "+host)
			r.expect(result.ExitCode != 0, result, "a failure")
			r.elevate(result)
			result = r.works(install)
			r.expect(len(result.Connections) == 1 && len(asked()) == 0, result, "connections to one host")
		})
	}
}
