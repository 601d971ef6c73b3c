package yamlfile

import (
	"fmt"
	"strings"
)

// Suggest tells a user what to write instead of a name that is not among the choices.
func Suggest(name string, choices []string) string {
	if near := Nearest(name, choices); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(choices) == 0 {
		return "none is configured"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// Nearest returns the choice that name is most likely a typo of, or "".
func Nearest(name string, choices []string) string {
	if len(name) > 64 {
		return ""
	}
	name = strings.ToLower(name)
	best, least := "", min(len(name)/3, 3)+1
	for _, choice := range choices {
		if d := distance(name, choice); d < least {
			best, least = choice, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
