package secret

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// random makes the tests' credentials, so that this file holds none for a scanner to find.
func random(alphabet string, length int) string {
	source, text := rand.New(rand.NewPCG(1, uint64(length))), make([]byte, length)
	for i := range text {
		text[i] = alphabet[source.IntN(len(alphabet))]
	}
	return string(text)
}

const (
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	base62   = capitals + "abcdefghijklmnopqrstuvwxyz0123456789"
)

func privateKey(t *testing.T) string {
	seed := sha256.Sum256(nil)
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(seed[:]))
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func TestCredentialsAreFoundWhole(t *testing.T) {
	for _, c := range []struct{ rule, around, value string }{
		{"github-pat", "https://%s@github.com/a/b", "ghp_" + random(base62, 36)},
		{"aws-access-token", "\ufeffid: %s\r\n", "AKIA" + random(capitals, 16)},
		{"gcp-api-key", "GET /maps?key=%s&v=2", "AIza" + random(base62, 35)},
		{"anthropic-api-key", strings.Repeat("é ", 900) + `"%s"`, "sk-ant-api03-" + random(base62, 93) + "AA"},
		{"slack-bot-token", "token(%s)", "xoxb-" + random("0123456789", 12) + "-" + random("0123456789", 13) + "-" + random(base62, 24)},
		{"assigned-secret", "aws_secret_access_key = %s\n", random(base62, 40)},
		{"assigned-secret", "export DEPLOY_TOKEN='%s'", random("0123456789abcdef", 64)},
		{"bearer-token", "> Authorization: Bearer %s\r\n", random(base62, 40)},
		{"assigned-secret", `{"access_token": "%s"}`, random(base62, 40)},
		{"assigned-secret", "token: %s", random(base62, 40)},
		{"assigned-secret", "SECRET_KEY_BASE=%s", random("0123456789abcdef", 64)},
		{"assigned-secret", "DB_PASS=%s", random(base62, 40)},
		{"assigned-secret", "API_KEY=%s", strings.Join([]string{"9f3c2a71", "face", "4b8e", "beef", "d05c71e6a2b4"}, "-")},
		{"assigned-password", "DB_PASSWORD=%s\n", random(base62, 9) + "!7" + random(base62, 10)},
		{"password-in-url", "postgres://app:%s@db/app", random(base62, 24)},
	} {
		text := fmt.Sprintf(c.around, c.value)
		at := strings.Index(text, c.value)
		require.Equal(t, []Finding{{c.rule, at, at + len(c.value)}}, Find(text), text)
	}
}

func TestAPrivateKeyIsFoundInAnyWrapping(t *testing.T) {
	key := privateKey(t)
	body := strings.Split(key, "\n")[1]
	quoted, _ := json.Marshal(key)
	for _, text := range []string{key, string(quoted), strings.ReplaceAll(key, "\n", "\r\n    "), key[:strings.Index(key, "-----END")]} {
		at := strings.Index(text, body)
		require.Equal(t, []Finding{{PrivateKey, at, at + len(body)}}, Find(text), text)
	}
}

func TestAnyPartOfAPrivateKeyIsMasked(t *testing.T) {
	armour := func(kind string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(random(base62+"\x00\x85\xf3\xbc", 3*48+10))}))
	}
	key := armour("RSA PRIVATE KEY")
	lines := strings.Split(key, "\n")
	quoted, _ := json.Marshal(key)
	for _, shown := range []string{
		key, string(quoted), strings.Join(lines[2:], "\n"), strings.Join(lines[3:5], "\r\n"), strings.Join(lines[4:], "\n"),
		"id.pem:3: " + lines[2], "@@ -2 +2 @@\n-" + lines[1] + "\n+" + lines[2] + "\n " + lines[3],
	} {
		masked := Mask(shown)
		for _, line := range lines[1:5] {
			require.NotContains(t, masked, line)
		}
		require.Equal(t, shown, Unmask(masked, key))
	}
	certificate := armour("CERTIFICATE")
	for _, text := range []string{certificate, certificate[100:], random("0123456789abcdef", 64), "integrity sha384-" + random(base62, 64)} {
		require.Equal(t, text, Mask(text))
	}
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	for _, text := range []string{
		`if strings.HasPrefix(s, "-----BEGIN RSA ` + `PRIVATE KEY-----") { return parse(s) }`,
		"AKIAIOSFODNN7" + "EXAMPLE", "ghp_" + strings.Repeat("x", 36), "postgres://postgres:postgres@localhost:5432/test",
		"password = hashPasswordWithSha256\n", "API_KEY=${OPENAI_API_KEY_V2}", `"next_page_token": "` + random(base62, 30) + `"`,
		"existingSecret: prod-eu-west-1-pg16-creds-v2", "imagePullSecret: registry-pull-7f9c6b5d4k", "API_KEY = settings_v2_oauth2_s3_key",
		`USDC_TOKEN = "0x` + random("0123456789abcdefABCDEF", 40) + `"`, "Authorization: Bearer YOUR_OAUTH2_ACCESS_TOKEN_HERE",
		`<img src="badge.svg?token=` + random(base62, 40) + `">`, "token = base64UrlEncodeSha256", "password: *defaultDbPassword2",
		"commit " + random("0123456789abcdef", 40) + " bump sourcegraph", `"integrity": "sha512-` + random(base62, 86) + `=="`,
	} {
		require.Empty(t, Find(text), text)
	}
}

func TestEveryRuleCompiles(t *testing.T) {
	seen := map[string]bool{}
	for _, keywords := range defaultRules().byStart {
		for _, k := range keywords {
			seen[k.rule.ID] = k.rule.compiled() != nil
		}
	}
	require.Greater(t, len(seen), 180)
}

func TestFilesAreKnownByNameOrText(t *testing.T) {
	files := fstest.MapFS{"deploy/key": {Data: []byte(privateKey(t))}, ".npmrc": {Data: []byte("//npm.test/:_authToken=abc")}}
	der, _ := pem.Decode([]byte(privateKey(t)))
	marked := []byte("key = 'ghp_" + random(base62, 36) + "' # " + AllowMark)
	files["server.der.key"] = &fstest.MapFile{Data: der.Bytes}
	files[".docker/config.json"] = &fstest.MapFile{Data: []byte(`{"auths": {"r.test": {"auth": "YTpi"}}}`)}
	files["app.py"], files["tests/test_app.py"] = &fstest.MapFile{Data: marked}, &fstest.MapFile{Data: marked}
	require.False(t, IsFile(files, "tests/test_app.py"))
	for _, name := range []string{"server.der.key", ".docker/config.json", "app.py", "prod.env.local", "prod.env.bak", "id_rsa.old", "prod.tfvars"} {
		require.True(t, IsFile(files, name), name)
	}
	for _, name := range []string{"deploy/key", ".npmrc", "prod.env", "web/.env.local", "id_rsa", "A.P12"} {
		require.True(t, IsFile(files, name), name)
	}
	for _, name := range []string{".env.example", "sample.env", "id_rsa.pub", "env.go", "prod.env.example", "vite.env.ts", ".env.d.ts", "web/.npmrc", "credentials/a.go"} {
		files[name] = &fstest.MapFile{Data: []byte("A=1\n")}
		require.False(t, IsFile(files, name), name)
	}
}

func TestOnlyAnEnvFilesHardToGuessSecretsAreCredentials(t *testing.T) {
	text := "DB_PASSWORD=postgres\nKEY_PREFIX=app_v2_cache\nkey = \"env/prod.tfstate\"\nDB_PASS='tiger-99x'\nURL=redis://:otter-77y@db\n"
	require.Equal(t, []string{"tiger-99x", "otter-77y"}, EnvCredentials(text))
}

func TestOnlyUnconditionalAllowlistsCount(t *testing.T) {
	list, err := ParseAllowlist([]byte("[allowlist]\npaths = ['^testdata/']\n[[allowlists]]\nregexes = ['^sk_test_']\n" +
		"[[allowlists]]\ncondition = 'AND'\npaths = ['src']\nregexes = ['x']\n"))
	require.NoError(t, err)
	require.Equal(t, Allowlist{Paths: []string{"^testdata/"}, Regexes: []string{"^sk_test_"}}, list)
	_, err = ParseAllowlist([]byte("[allowlist]\npaths = ['(']"))
	require.ErrorContains(t, err, AllowlistFile)
}
