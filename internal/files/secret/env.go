package secret

import (
	"regexp"
	"strings"
)

var (
	assignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:][ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\r\n]*))`)
	secretName = regexp.MustCompile(`(?i)auth|key|token|secret|pass|pwd|salt|credential`)
	// ordinary values would also match in source code, where masking them would only get in the way.
	ordinary    = regexp.MustCompile(`^(.{0,7}|localhost|development|production|127\.0\.0\.1|0\.0\.0\.0)$`)
	urlPassword = regexp.MustCompile(`://[^/:@]*:([^/@]+)@`)
)

// EnvValues returns the values in an env file that should be masked: all but short ones with an innocent name.
func EnvValues(text string) (values []string) {
	for _, match := range assignment.FindAllStringSubmatch(strings.TrimPrefix(text, "\ufeff"), -1) {
		unquoted, _, _ := strings.Cut(match[4], " #")
		value := strings.TrimSpace(match[2] + match[3] + unquoted)
		if value == "true" || value == "false" || ordinary.MatchString(value) && !secretName.MatchString(match[1]) {
			continue
		}
		values = append(values, value)
		if password := urlPassword.FindStringSubmatch(value); password != nil && !ordinary.MatchString(password[1]) {
			values = append(values, password[1])
		}
	}
	return values
}
