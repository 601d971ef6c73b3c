package secret

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Files of credentials are small. A larger file is judged by its name alone.
const maxFileBytes = 1 << 20

var (
	secretNames = strings.Fields(`.env .env.* .env-* .env_* *.env .envrc .dev.vars .netrc _netrc .pgpass .git-credentials .pypirc .htpasswd
		.vault-token .vault_pass* id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk master.key kubeconfig *.kubeconfig
		*.p12 *.pfx *.jks *.keystore *.ppk *.kdbx *.tfstate *.tfstate.backup terraform.tfvars secrets.tfvars
		credentials credentials.json client_secret*.json secrets.json secrets.yaml secrets.yml secrets.toml`)
	// A template shows which settings there are, and code may be named after the file that it reads.
	harmlessParts = strings.Fields("example sample template tmpl dist defaults schema js mjs cjs ts py go md")
)

// ByName reports whether a file's name says that it holds credentials.
func ByName(name string) bool {
	base := strings.ToLower(path.Base(name))
	parts := strings.FieldsFunc(base, func(r rune) bool { return strings.ContainsRune(".-_", r) })
	return !slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(harmlessParts, part) }) &&
		slices.ContainsFunc(secretNames, func(pattern string) bool {
			matched, _ := path.Match(pattern, base) // the patterns are valid
			return matched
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
	if err != nil || bytes.IndexByte(content, 0) >= 0 {
		return false
	}
	// An npm token for a private registry has no form of its own.
	if path.Base(name) == ".npmrc" && bytes.Contains(content, []byte(":_")) && !bytes.Contains(content, []byte("${")) {
		return true
	}
	return len(Find(string(content))) > 0
}
