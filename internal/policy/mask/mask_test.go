package mask

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// In these files «» marks what must be replaced. All else must stay.
var samples = map[Format][]string{
	INI: {
		"registry=https://npm.example.test/\n//npm.example.test/:_authToken=«FAKEKEY»\nalways-auth=true\nauth-type=legacy\n",
		"@auth:registry=https://auth.test:8443/@auth/\n  _auth = \"«dXNlcjpwdw==»\"\n//h/:_password=«a=b»\n//h/:username=me\nsave-exact\n",
		"//h/:_authToken=${NPM_TOKEN}\n; //old/:_authToken=«FAKEKEY»\nkeyfile=/etc/k.pem\nproxy=http://me:«p@ss»@proxy.test:3128\n",
		"[global]\nindex-url = https://me:«FAKE/KEY»@pypi.test/simple\nextra-index-url =\n    https://«FAKEKEY»@a.test/\n    https://b.test/?token=«abc»&x=1\ntrusted-host =\n  a.test\n",
		"[global]\nproxy = me:«FAKEKEY»@proxy.test:3128\nno_proxy = a.test:80,b.test\nindex-url = https://corp-auth:8443/simple\n",
		"registry=https://gitlab-ci-token:«FAKEKEY»@npm.corp-secrets.test:8443/a/\n; was https://token:«old»@b.test/\n",
		"[auth]\npassword: «first=»\n  «second»\nusername: me\n",
	},
	Properties: {
		"org.gradle.jvmargs=-Xmx2g -Dhttp.proxyPassword=«FAKEKEY» -Da=b\nmavenUser=me\nmavenPassword : «FAKE KEY»\ngpr.key «FAKEKEY»\n",
		"signing.keyId=24875D73\nsigning.secretKeyRingFile=/k.gpg\nsigningKey=«first»\\\n«  second»\nandroid.compat=yes please\ngithubPat=«abcd»\n#repoPwd=«old»\n",
		"systemProp.sonar.login=«FAKEKEY»\nnexusLogin=me\nrepoCreds=«me:FAKEKEY»\n",
		"url=https\\://me\\:«FAKEKEY»@repo.test/\n",
	},
	Options: {
		"registry \"https://y.test/\"\n\"//y.test/:_authToken\" \"«FAKEKEY»\"\n",
		"silent\nuser = \"«me:FAKEKEY»\"\nheader = \"Authorization: «Bearer FAKEKEY»\"\n-H \"X-Api-Key: «FAKEKEY»\"\nheader = \"Accept: text/plain\"\n",
	},
	Shell: {
		"export A=1 GH_TOKEN=«FAKEKEY» EDITOR=vi\nexport API_KEY='«FAKE$KEY»' # mine\nexport NPM_TOKEN=$(pass npm)\nlocal key=upwards\n",
		"set -Ux GH_TOKEN «FAKEKEY»\nSETUVAR --export GH_TOKEN:«FAKEKEY»\nexport HTTPS_PROXY='me:«FAKEKEY»@proxy.test:80'\n",
		"DB_PASSWORD=\"«FAKE KEY»\"\nexport SSH_AUTH_SOCK=/run/agent\nexport SSH_KEY=~/.ssh/id\nset -gx HF_TOKEN «FAKEKEY»\n",
	},
	Git: {
		"[user]\n\tname = Me\n\tsigningKey = ABCD1234\n[url \"https://oauth2:«FAKEKEY»@git.test/\"]\n\tinsteadOf = https://git.test/\n",
		"[remote \"a\"]\n\turl = https://«FAKEKEY»@git.test/a\n\tpushurl = ssh://Git@git.test/a\n[remote \"b\"]\n\turl = https://alice@git.test/b\n",
		"[http \"https://git.test/\"] extraHeader = «AUTHORIZATION: basic RkFLRQ==»\n[github]\n\ttoken = \"«FAKE;KEY»\"\n#\ttoken = «old»\n",
		"[credential]\n\thelper = \"!f() { echo password=«FAKEKEY»; }; f\"\n\thelper = !echo password=$(pass git)\n[alias]\n\tpass = status\n",
		"[remote \"a\"]\n\turl = https://x-access-token:«FAKEKEY»@git.test/a.git\n\tpushurl = git@corp-auth:a.git\n",
		"[http]\n\tproxy = me:«FAKE@KEY»@proxy.test:3128\n[https]\n\tproxy = me@proxy.test:3128\n",
		"[sendemail]\n\tsmtpPass = «first»\\\n«second»\n[x]\n\tnote = «ghp_0123456789abcdefghijklmnopqrstuvwxyz»\n",
	},
	JSON: {
		`{"http-basic": {"r.test": {"username": "me", "password": "«FAKE\"KEY»"}}, "github-oauth": {"my.server": "«FAKEKEY»"}}`,
		"{\n// \"token\": \"«old»\"\n\"env\": {\"API_KEY\": \"«FAKEKEY»\", \"MODE\": \"x\"}, \"url\": \"https:\\/\\/me:«FAKEKEY»@r.test\\/\", \"maxTokens\": 5}",
	},
	TOML: {
		"[registries.corp]\nindex = \"sparse+https://c.test/\"\ntoken = \"«Bearer FAKEKEY»\" # token = \"«old»\"\n[install.scopes]\na = { url = 'https://a.test', password = '''«FAKEKEY»''' }\n",
	},
	XML: {
		"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>\n<settings><!-- caf\xe9 <password>«old»</password> --><servers><server><id>corp</id><username>me</username>\n<password>\n  «FAKE&amp;KEY»\n</password><passphrase>«<![CDATA[a<b]]>»</passphrase></server></servers></settings>",
		"<s><httpHeaders><property><name>Private-Token</name><value>«FAKEKEY»</value></property></httpHeaders><password>${env.PW}</password><url>https://m.test/</url></s>",
		`<c><packageSources><add key="auth" value="https://n.test/"/></packageSources><packageSourceCredentials><n><add key="Username" value="me"/><add value='«FAKEKEY»' key="ClearTextPassword"/></n></packageSourceCredentials></c>`,
	},
	YAML: {
		"npmRegistryServer: \"https://y.test\"\nnpmAuthToken: «FAKEKEY»\nnpmAlwaysAuth: true\nnpmScopes:\n  auth:\n    npmRegistryServer: https://a.test\n    npmAuthIdent: '«me:FAKEKEY»'\n# npmAuthToken: «old»\n",
		"shared: &t «FAKEKEY»\nnpmRegistries: {\"//é.test\": {npmAuthToken: *t}}\n",
		"---\nBUNDLE_PATH: \"vendor\"\nBUNDLE_GEMS__CORP__TEST: \"«me:FAKEKEY»\"\nBUNDLE_BUILD__PG: \"--with-x\"\n",
	},
}

var marked = regexp.MustCompile(`«[^»]*»`)

func spell(sample string, secret func(string) string) []byte {
	return []byte(marked.ReplaceAllStringFunc(sample, func(match string) string { return secret(strings.Trim(match, "«»")) }))
}

func plain(sample string) []byte { return spell(sample, func(secret string) string { return secret }) }

func TestSecretsAreReplacedAndAllElseStays(t *testing.T) {
	for format, files := range samples {
		for _, file := range files {
			for _, saved := range []string{file, textfmt.BOM + strings.ReplaceAll(file, "\n", "\r\n")} {
				want := spell(saved, func(secret string) string { return standIn(len(secret)) })
				got, err := Apply(format, plain(saved))
				if err != nil || string(got) != string(want) {
					t.Errorf("%s: %v\n got %q\nwant %q", format, err, got, want)
				}
				if _, err := Apply(format, got); err != nil {
					t.Errorf("%s: %q is no longer valid: %v", format, got, err)
				}
			}
		}
	}
}

func TestWhatCannotBeParsedIsAnErrorThatQuotesNothing(t *testing.T) {
	for format, files := range map[Format][]string{
		INI:        {"_authToken FAKEKEY\n", "//h/:_authToken FAKEKEY", "\xff\xfea\x00=\x00", strings.Repeat("a=FAKEKEY\n", MaxSize)},
		Properties: {`p\u0061ssword=FAKEKEY`},
		Git:        {"[a\nb = FAKEKEY"},
		JSON:       {`{"a": FAKEKEY}`},
		TOML:       {"a = FAKEKEY"},
		XML:        {"<a><b>FAKEKEY</a>", `<!DOCTYPE a [<!ENTITY e "FAKEKEY">]><a/>`},
		YAML:       {"a: [FAKEKEY", "npmAuthToken=FAKEKEY", "npmAuthToken: >\n  FAKEKEY\n"},
		"other":    {"FAKEKEY"},
	} {
		for _, file := range files {
			if got, err := Apply(format, []byte(file)); err == nil || got != nil || strings.Contains(err.Error(), "FAKEKEY") {
				t.Errorf("%s: %.40q gave %.40q, %v", format, file, got, err)
			}
		}
	}
}

func TestAnyDamageToAFileKeepsItsSizeOrIsAnError(t *testing.T) {
	formats := []Format{Git, INI, Properties, Options, Shell, JSON, TOML, XML, YAML}
	property.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom(formats).Draw(t, "format")
		file := string(plain(rapid.SampledFrom(samples[format]).Draw(t, "file")))
		for range rapid.IntRange(1, 4).Draw(t, "edits") {
			from := rapid.IntRange(0, len(file)).Draw(t, "from")
			to := min(from+rapid.IntRange(0, 30).Draw(t, "cut"), len(file))
			file = file[:from] + rapid.StringMatching(`[\\"'=:@/#\[\]<> \r\n]{0,3}`).Draw(t, "text") + file[to:]
		}
		got, err := Apply(format, []byte(file))
		if err == nil && (len(got) != len(file) || strings.Count(string(got), "\n") != strings.Count(file, "\n")) {
			t.Fatalf("%q became %q", file, got)
		}
	})
}

func TestNoPasswordSurvives(t *testing.T) {
	files := map[Format]string{
		INI: "//h/:_authToken=%s\n", Properties: "repoPassword=%s\n", Git: "[a]\nurl = https://me:%s@h/\n",
		JSON: `{"bearer": {"h": "%s"}}`, TOML: `token = "%s"`, XML: "<password>%s</password>", YAML: `npmAuthToken: "%s"`,
	}
	property.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`Q[A-Z0-9+/=:!$%*~_-]{0,40}Q`).Draw(t, "secret")
		for format, file := range files {
			got, err := Apply(format, []byte(strings.Replace(file, "%s", secret, 1)))
			if err != nil || strings.Contains(string(got), "Q") {
				t.Fatalf("%s: %q, %v", format, got, err)
			}
		}
	})
}

func TestAnEditOfAMaskedGitConfigGetsItsSecretsBack(t *testing.T) {
	const config = "[remote \"a\"]\n\turl = https://me:«FIRSTKEY»@h/r\n[remote \"b\"]\n\turl = https://me:«OTHERKEY»@h/r\n" +
		"[remote \"c\"]\n\turl = https://me:«THIRDKEY»@h/c\n[http]\n\textraheader = «Authorization: FAKEKEY»\n"
	masked, _ := Apply(Git, plain(config))
	for _, edit := range []struct {
		from, to string
		refused  bool
	}{
		{from: "[http]", to: "[user]\n\tname = Me\n[http]"},
		{from: `"c"`, to: `"renamed"`},
		{from: "[http]", to: "[remote \"d\"]\n\turl = https://me:NEWKEY@h/d\n[http]"},
		{from: `"a"`, to: `"which"`, refused: true},
		{from: "@h/c", to: "@elsewhere/c", refused: true},
		{from: "[http]", to: "[alias]", refused: true},
	} {
		got, err := RestoreGit(plain(config), []byte(strings.Replace(string(masked), edit.from, edit.to, 1)))
		want := strings.Replace(string(plain(config)), edit.from, edit.to, 1)
		if edit.refused && !errors.Is(err, ErrStandIn) || !edit.refused && string(got) != want {
			t.Errorf("%+v: %q, %v", edit, got, err)
		}
	}
}
