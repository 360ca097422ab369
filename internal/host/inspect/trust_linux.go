package inspect

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Trust says how a run's programs come to accept its CA, and whom the proxy believes. The host's files never change.
type Trust struct {
	// Stores are shown as copies that also have the CA. The first is the system's bundle.
	Stores []Store `json:"stores"`
	// Roots are the files and directories that vouch for real servers. No command has a say in them.
	Roots []string `json:"roots"`
	// Extra are the files that the command's variables named. Their certificates go into the bundles.
	Extra []string `json:"extra"`
}

// A Store is a file with certificates, and where its copy is written.
type Store struct {
	Path string `json:"path"`
	Copy string `json:"copy"`
	Java bool   `json:"java,omitempty"`
}

var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
}

var (
	// alwaysSet are for programs that carry roots of their own.
	alwaysSet = []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "DENO_CERT",
		"HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	}
	// replacedIfSet would override a tool's own settings, and are needless unless they hide the bundle from it.
	replacedIfSet = []string{
		"GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE",
		"npm_config_cafile", "NPM_CONFIG_CAFILE",
	}
)

// FindTrust looks for the stores that a command with this environment would use. Their copies go into dir.
// named are the CA files in the settings of the caller's tools.
func FindTrust(rules *access.Rules, env []string, dir string, named []string) (t Trust, err error) {
	cover := func(path string, java bool) {
		path = paths.Canonical(path)
		listed := slices.ContainsFunc(t.Stores, func(s Store) bool { return s.Path == path })
		if !listed && isCoverable(rules, path) {
			t.Stores = append(t.Stores, Store{Path: path, Copy: fmt.Sprintf("%s/%d", dir, len(t.Stores)), Java: java})
		}
	}
	for _, path := range systemBundles {
		cover(path, false)
	}
	if len(t.Stores) == 0 {
		return t, cordon.GatePolicy.Refuse("install ca-certificates, and leave its bundle readable and read-only",
			"the command has no bundle of certificates, such as %s, to find the run's CA in", systemBundles[0])
	}
	t.Roots = append(filepath.SplitList(rules.Account.Getenv("SSL_CERT_DIR")), t.Stores[0].Path)
	for _, name := range slices.Concat(alwaysSet, replacedIfSet) {
		own, given := rules.Account.Getenv(name), environ.Get(env, name)
		if filepath.IsAbs(own) {
			t.Roots = append(t.Roots, own)
		}
		if mayAddBundle(rules, given, own) {
			t.Extra = append(t.Extra, given)
		}
	}
	for _, path := range named {
		cover(path, false)
		t.Roots = append(t.Roots, path)
	}
	for _, path := range javaStores(rules.Home, env) {
		cover(path, true)
	}
	t.Roots, t.Extra = slices.Compact(t.Roots), slices.Compact(t.Extra)
	return t, nil
}

// mayAddBundle reports whether the bundle that the command's variable names is the caller's own, or one it can read.
func mayAddBundle(rules *access.Rules, given, own string) bool {
	if given == own && filepath.IsAbs(own) {
		return true
	}
	return given != "" && rules.At(paths.Canonical(given)).ShowsHost()
}

// isCoverable is false for a file that the command may write, as it is then meant to have the real one.
func isCoverable(rules *access.Rules, path string) bool {
	at := rules.At(path)
	if !at.ShowsHost() || at.Write {
		return false
	}
	return paths.Exists(path) && !paths.IsDir(path)
}

// javaStores lists the cacerts of each JDK that is likely to run. Java reads no variable but one that it announces.
func javaStores(home string, env []string) (stores []string) {
	jdks := []string{environ.Get(env, "JAVA_HOME")}
	for _, dir := range filepath.SplitList(environ.Get(env, "PATH")) {
		if filepath.IsAbs(dir) && paths.Exists(dir+"/java") {
			jdks = append(jdks, paths.Parent(paths.Parent(paths.Canonical(dir+"/java"))))
		}
	}
	home = paths.QuoteGlob(home)
	for _, parent := range []string{
		"/usr/lib/jvm", "/opt/java", home + "/.sdkman/candidates/java", home + "/.jdks",
		home + "/.asdf/installs/java", home + "/.local/share/mise/installs/java",
	} {
		found, _ := filepath.Glob(parent + "/*") // the pattern is sound
		jdks = append(jdks, found...)
	}
	for _, jdk := range jdks {
		if filepath.IsAbs(jdk) {
			stores = append(stores, jdk+"/lib/security/cacerts", jdk+"/jre/lib/security/cacerts")
		}
	}
	return stores
}

// Environment points a command's variables at the bundle.
func (t Trust) Environment(env []string) []string {
	for _, name := range slices.Concat(alwaysSet, replacedIfSet) {
		if slices.Contains(alwaysSet, name) || environ.Get(env, name) != "" {
			env = environ.Set(env, name, t.Stores[0].Path)
		}
	}
	return env
}
