package httpproxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// An authority is one run's CA. Its key is only ever in this process's memory.
type authority struct {
	certificate  *x509.Certificate
	key, leafKey *ecdsa.PrivateKey

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// newAuthority returns a CA that can vouch for nothing outside the domains and the ranges.
// A domain is one name, or starts with "*.".
func newAuthority(domains, ranges []string) (*authority, error) {
	template := &x509.Certificate{
		Subject:                     pkix.Name{CommonName: "Cordon run " + rand.Text()[:12]},
		NotBefore:                   time.Now().Add(-time.Hour),
		NotAfter:                    time.Now().AddDate(1, 0, 0),
		KeyUsage:                    x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid:       true,
		IsCA:                        true,
		MaxPathLenZero:              true,
		PermittedDNSDomainsCritical: true,
	}
	template.PermittedDNSDomains, template.ExcludedDNSDomains = nameConstraints(domains)
	for _, text := range ranges {
		_, permitted, err := net.ParseCIDR(text)
		if err != nil {
			return nil, err
		}
		template.PermittedIPRanges = append(template.PermittedIPRanges, permitted)
		if permitted.IP.IsLoopback() {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, "localhost")
			template.PermittedIPRanges = append(template.PermittedIPRanges, only(net.IP{127, 0, 0, 1}), only(net.IPv6loopback))
		}
	}
	// A kind of name that is not listed at all would be unlimited.
	if len(template.PermittedDNSDomains) == 0 {
		template.PermittedDNSDomains = []string{"invalid"}
	}
	if len(template.PermittedIPRanges) == 0 {
		template.PermittedIPRanges = []*net.IPNet{only(net.IP{0, 0, 0, 0})}
	}

	a := &authority{leaves: map[string]*tls.Certificate{}}
	var err error
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.leafKey} {
		*key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.certificate, err = x509.ParseCertificate(der)
	return a, err
}

// nameConstraints excludes what lies below a name, as X.509 permits that with the name.
// An exclusion outweighs a permission, so there is none above or below another of the domains that needs the names.
func nameConstraints(domains []string) (permitted, excluded []string) {
	for _, domain := range slices.Compact(slices.Sorted(slices.Values(domains))) {
		name := strings.TrimPrefix(domain, "*.")
		permitted = append(permitted, name)
		needsBelow := func(other string) bool {
			above, isWildcard := strings.CutPrefix(other, "*")
			return strings.HasSuffix(other, "."+name) || isWildcard && strings.HasSuffix(name, above)
		}
		if !slices.ContainsFunc(domains, needsBelow) {
			excluded = append(excluded, "."+name)
		}
	}
	return permitted, excluded
}

func only(ip net.IP) *net.IPNet { return &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))} }

// leaf returns a server's certificate for a name or an address.
func (a *authority) leaf(name string) (*tls.Certificate, error) {
	const mostKept = 1000
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[name]; leaf != nil {
		return leaf, nil
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Cordon"}},
		NotBefore:             a.certificate.NotBefore,
		NotAfter:              a.certificate.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(name); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{name}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= mostKept {
		clear(a.leaves)
	}
	a.leaves[name] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	return a.leaves[name], nil
}
