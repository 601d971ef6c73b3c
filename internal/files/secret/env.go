package secret

import (
	"iter"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

var (
	assignment = lazyregexp.New(`(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:][ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\r\n]*))`)
	secretName = lazyregexp.New(`(?i)auth|key|token|secret|pass|pwd|salt|credential`)
	// ordinary values would also match in source code, where masking them would only get in the way.
	ordinary    = lazyregexp.New(`^(.{0,7}|localhost|development|production|127\.0\.0\.1|0\.0\.0\.0)$`)
	urlPassword = lazyregexp.New(`://[^/:@]*:([^/@]+)@`)
	// credentialName is stricter than secretName: KEY_PREFIX and AUTH_DOMAIN name no credential.
	credentialName = lazyregexp.New(`(?i)(key|token|secret|pass|passw(or)?d|passphrase|pwd|salt)$`)
	// guessable values are those that honest work could come up with by itself: a word, a number, an address or a path.
	guessable = lazyregexp.New(`^(.{0,7}|[A-Za-z][a-z_-]{0,14}|[\d.]{0,15}|https?://.*|\.{0,2}/[\w./-]*|[\w/-]+/[\w-]+\.[a-z]+|\$\{.*)$`)
)

// settings yields the names and values in an env file. A password in a URL also comes by itself.
func settings(text string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, match := range assignment().FindAllStringSubmatch(strings.TrimPrefix(text, "\ufeff"), -1) {
			unquoted, _, _ := strings.Cut(match[4], " #")
			value := strings.TrimSpace(match[2] + match[3] + unquoted)
			if !yield(match[1], value) {
				return
			}
			password := urlPassword().FindStringSubmatch(value)
			if password != nil && !ordinary().MatchString(password[1]) && !yield("password", password[1]) {
				return
			}
		}
	}
}

// EnvValues returns the values in an env file that should be masked: all but short ones with an innocent name.
func EnvValues(text string) (values []string) {
	for name, value := range settings(text) {
		if value != "true" && value != "false" && (!ordinary().MatchString(value) || secretName().MatchString(name)) {
			values = append(values, value)
		}
	}
	return values
}

// EnvCredentials returns those of an env file's values that are named as secrets and cannot turn up elsewhere by chance.
func EnvCredentials(text string) (values []string) {
	for name, value := range settings(text) {
		if credentialName().MatchString(name) && !guessable().MatchString(value) {
			values = append(values, value)
		}
	}
	return values
}
