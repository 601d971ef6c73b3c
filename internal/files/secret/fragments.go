package secret

import (
	"slices"
	"strings"
)

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// keyFragments finds the lines of a private key that is shown without its header, as by grep, diff or a partial read.
// Other base64 text of the same width looks the same, so these lines are masked but never held against a result.
// skipPublic passes over the lines of a certificate or the like, where its header or footer shows.
func keyFragments(text string, skipPublic bool) (found []Finding) {
	// A run is lines of base64 that follow each other. Its findings start at found[run].
	run, public := 0, false
	var previous Finding
	at := 0
	for line := range strings.Lines(text) {
		start, end := base64Ending(line)
		current, payload := Finding{PrivateKey, at + start, at + end}, line[start:end]
		at += len(line)
		switch private := strings.Contains(line, "PRIVATE KEY"); {
		case strings.Contains(line, "-----BEGIN"):
			run, public = len(found), skipPublic && !private
		case strings.Contains(line, "-----END"):
			if private && previous.End-previous.Start >= 4 && !strings.ContainsAny(line, "\"'`") {
				found = append(found, previous)
			} else if !private && skipPublic {
				found = found[:run]
			}
			run, public = len(found), false
		case public && payload != "":
		case isKeyWidth(len(payload)) && entropy(payload) > 4.2, len(found) > run && strings.HasSuffix(payload, "="):
			found = append(found, current)
		default:
			run, public = len(found), false
		}
		previous = current
	}
	return found
}

// isKeyWidth is true of the line lengths of PEM and OpenSSH.
func isKeyWidth(length int) bool { return slices.Contains([]int{64, 70}, length) }

// base64Ending returns the range of a line's base64 text, if nothing but indentation, a diff's mark or a file name and
// line number stands before it. Otherwise the range is empty.
func base64Ending(line string) (start, end int) {
	line = strings.TrimRight(line, " \t\r\n")
	before := strings.TrimRight(strings.TrimRight(line, "="), base64Digits)
	start, end = len(before), len(line)
	if before == "" && strings.HasPrefix(line, "+") && (isKeyWidth(end-1) || end%4 == 1 && !isKeyWidth(end)) {
		start++
	}
	prefix := strings.TrimRight(before, " ")
	if prefix != "" && !strings.ContainsAny(prefix[len(prefix)-1:], ":-\t<>") || strings.HasSuffix(before, "sha384-") {
		return 0, 0
	}
	return start, end
}
