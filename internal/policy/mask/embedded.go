package mask

import (
	"iter"
	"slices"
	"strings"
)

// The secrets here are found by their own look, whatever setting or comment they are in.

// after yields the rest of a span from the end of each occurrence of a marker.
func (d *document) after(s span, marker string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for {
			n := strings.Index(d.at(s), marker)
			if n < 0 {
				return
			}
			s = s.from(n + len(marker))
			if !yield(s) {
				return
			}
		}
	}
}

// maxURL keeps a file of nothing but URL starts from taking quadratic time.
const maxURL = 16 << 10

func (d *document) findURLs() {
	for _, marker := range []string{"://", `:\/\/`} {
		for rest := range d.after(d.all(), marker) {
			rest.end = min(rest.end, rest.start+maxURL)
			url := d.until(rest, " \t\r\n\"<")
			scheme := d.text[:url.start-len(marker)]
			d.findLogin(url, endsInAny(scheme, []string{"ssh", `ssh\`}))
			for token := range d.after(url, "/t/") { // Anaconda's channels
				d.findLongWord(token, 32)
			}
		}
	}
}

// findProxyLogins finds USER:PASSWORD@HOST with no scheme, which git, pip and curl take for a proxy.
func (d *document) findProxyLogins() {
	for _, marker := range []string{"proxy", "Proxy", "PROXY"} {
		for rest := range d.after(d.all(), marker) {
			rest.end = min(rest.end, rest.start+maxURL)
			gap := len(d.at(rest)) - len(strings.TrimLeft(d.at(rest), " \t=:\"'"))
			if gap == 0 {
				continue
			}
			address := d.until(rest.from(gap), " \t\r\n\"'<")
			if !strings.Contains(d.at(address), "//") && !strings.Contains(d.at(address), `\/\/`) {
				d.secret(d.passwordIn(d.loginIn(address)))
			}
		}
	}
}

func (d *document) passwordIn(login span) span {
	return span{min(d.until(login, ":").end+1, login.end), login.end}
}

// findLogin takes what follows a URL's scheme. A token can stand in the user's place, except over SSH.
func (d *document) findLogin(url span, overSSH bool) {
	login := d.loginIn(url)
	user := d.until(login, ":")
	password := d.passwordIn(login)
	d.secret(password)

	name := strings.TrimSuffix(d.at(user), `\`)
	user.end = user.start + len(name)
	onlyUser := password.empty() || d.at(password) == "x-oauth-basic"
	userIsToken := onlyUser && !overSSH && !plainUser(name)
	if userIsToken || len(name) >= 32 {
		d.secret(user)
	}
}

// loginIn returns what stands before the @ of a URL, which is empty if it has no login.
func (d *document) loginIn(url span) span {
	host := d.at(d.until(url, "/"))
	if n := strings.LastIndexByte(host, '@'); n >= 0 {
		return span{url.start, url.start + n}
	}
	// What is no port is the start of a password with a slash in it.
	_, port, _ := strings.Cut(host, ":")
	if strings.Trim(port, `0123456789\`) == "" || strings.HasPrefix(host, "[") || isReference(port) {
		return span{url.start, url.start}
	}
	return span{url.start, url.start + max(strings.LastIndexByte(d.at(url), '@'), 0)}
}

// plainUser reports whether a name looks like a person's, and not like a token.
func plainUser(name string) bool {
	letters := strings.TrimRight(name, "0123456789")
	if len(name) >= 20 || len(name)-len(letters) > 4 || secretName(name) {
		return false
	}
	return strings.Trim(letters, "abcdefghijklmnopqrstuvwxyz._-") == ""
}

var tokenPrefixes = []string{
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-", "sk-", "sk_live_", "rk_live_",
	"xoxb-", "xoxp-", "hf_", "AKCp", "AIza", "eyJ",
}

func (d *document) findTokens() {
	const shortest = 24
	for start := 0; start < len(d.text); start++ {
		word := span{start, start + wordSize(d.text[start:])}
		startsWith := func(prefix string) bool { return strings.HasPrefix(d.at(word), prefix) }
		if word.end-word.start >= shortest && slices.ContainsFunc(tokenPrefixes, startsWith) {
			d.findLongWord(word, shortest)
		}
		start = word.end
	}
}

// findLongWord notes the word at the start of a span if it could be random, which npm_config_registry is not.
func (d *document) findLongWord(s span, least int) {
	s.end = s.start + wordSize(d.at(s))
	if s.end-s.start >= least && strings.ContainsAny(d.at(s)[1:], "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") {
		d.secret(s)
	}
}

// findAssignments notes the values in a text such as -Dproxy.password=VALUE or "Authorization: Bearer VALUE".
func (d *document) findAssignments(text span, separators string) {
	for !text.empty() {
		name := d.at(text)[:wordSize(d.at(text))]
		before := d.text[:text.start]
		text = text.from(max(len(name), 1))
		if name == "" || inAuthority(before, d.at(text)) {
			continue
		}
		value, found := d.assigned(name, text, separators)
		if found {
			d.secret(value)
			text.start = value.end
		}
	}
}

// inAuthority reports whether the word between two texts is a URL's user or host, such as x-access-token.
// The colon after it assigns nothing, and findURLs knows where the password ends.
func inAuthority(before, after string) bool {
	return strings.HasPrefix(after, ":") && endsInAny(before, []string{"://", `:\/\/`, "@"})
}

// assigned returns the value that follows a secret's name.
func (d *document) assigned(name string, rest span, separators string) (value span, found bool) {
	gap := strings.TrimLeft(d.at(rest), " \t\"'")
	if gap == "" || gap[0] != '=' && gap[0] != ':' {
		return span{}, false
	}
	isHeader := strings.HasSuffix(name, "uthorization") || strings.Contains(strings.TrimLeft(name, "-"), "-")
	if isHeader {
		separators += ":"
	}
	if !strings.Contains(separators, gap[:1]) || !secretName(name) {
		return span{}, false
	}
	rest.start = rest.end - len(strings.TrimLeft(gap[1:], " \t"))
	isSentence := endsInAny(lettersOf(name), []string{"authorization", "header"})
	switch {
	case !rest.empty() && isQuote(d.text[rest.start]):
		value = d.until(rest.from(1), d.text[rest.start:rest.start+1]+"\r\n")
	case isSentence:
		value = d.until(rest, "\"'\r\n")
	default:
		value = d.until(rest, " \t\r\n\"';&")
	}
	// The backslash belongs to the quote that ends the value.
	value.end = value.start + len(strings.TrimRight(d.at(value), `\`))
	return value, !runsCommand(d.at(value))
}

// runsCommand reports whether a shell would get a value from a command or a variable, in which case it is no secret.
func runsCommand(value string) bool {
	return strings.Contains(value, "$(") || strings.Contains(value, "`") || strings.Contains(value, " $")
}
