package secret

import (
	"bytes"
	"encoding/asn1"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/files/pathname"
)

// Files of credentials are small. A larger file is judged by its name alone.
const maxFileBytes = 1 << 20

var (
	secretNames = strings.Fields(`.env .env.* .env-* .env_* *.env *.env.* .envrc .dev.vars .netrc _netrc .dockercfg .pgpass .git-credentials .pypirc .htpasswd
		.vault-token .vault_pass* id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk master.key kubeconfig *.kubeconfig
		*.p12 *.pfx *.jks *.keystore *.ppk *.kdbx *.tfstate *.tfstate.backup *.tfvars *.tfvars.json
		credentials credentials.json client_secret*.json secrets.json secrets.yaml secrets.yml secrets.toml`)
	// A template shows which settings there are, and code may be named after the file that it reads.
	harmlessParts = strings.Fields("example sample template tmpl dist defaults schema js mjs cjs jsx ts tsx mts py go rb rs java md")
	// backupEnding is what editors and people add to the name of a copy.
	backupEnding = lazyregexp.New(`(\.(bak|backup|old|orig|save|local|\d+)|~)+$`)
	dockerLogin  = lazyregexp.New(`"auths"\s*:[\s\S]*"(auth|identitytoken|password)"\s*:\s*"[^"$]`)
)

// ByName reports whether a file's name says that it holds credentials.
func ByName(name string) bool {
	base := strings.ToLower(path.Base(name))
	original := backupEnding().ReplaceAllString(base, "")
	parts := strings.FieldsFunc(base, func(r rune) bool { return strings.ContainsRune(".-_", r) })
	return !slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(harmlessParts, part) }) &&
		slices.ContainsFunc(secretNames, func(pattern string) bool {
			matched, _ := path.Match(pattern, base) // the patterns are valid
			copied, _ := path.Match(pattern, original)
			return matched || copied
		})
}

// IsFile reports whether a regular file holds credentials, going by its name or its text. It is meant for untracked
// files, which nobody has chosen to share. A file that cannot be read is judged by its name.
func IsFile(files fs.FS, name string) bool {
	info, err := fs.Lstat(files, name)
	if err == nil && !info.Mode().IsRegular() {
		return false
	}
	if ByName(name) {
		return true
	}
	if err != nil || info.Size() > maxFileBytes {
		return false
	}
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return false
	}
	if isDERKey(content) || strings.HasSuffix(name, ".json") && dockerLogin().Match(content) {
		return true
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return false
	}
	// An npm token for a private registry has no form of its own.
	if path.Base(name) == ".npmrc" && bytes.Contains(content, []byte(":_")) && !bytes.Contains(content, []byte("${")) {
		return true
	}
	if pathname.IsTest(name) {
		return len(FindUnmarked(string(content))) > 0
	}
	return len(Find(string(content))) > 0
}

// isDERKey reports whether content is a private key in binary form. Each such format is an ASN.1 sequence that starts
// with the version 0 or 1, where a certificate and a public key start with another sequence.
func isDERKey(content []byte) bool {
	var key struct {
		Version int
		Next    asn1.RawValue
	}
	rest, err := asn1.Unmarshal(content, &key)
	return err == nil && len(rest) == 0 && key.Version <= 1 && len(content) >= 48
}
