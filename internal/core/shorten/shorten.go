// Package shorten cuts a text or a list to a limit, and shows that it has been cut. Its Buffer refuses instead of cutting.
package shorten

import (
	"fmt"
	"slices"
	"strings"
)

// Bytes keeps whole characters, up to limit bytes, and adds an ellipsis if there was more.
func Bytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// Characters returns at most limit characters, the ellipsis included.
func Characters(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}

// List keeps limit items, and adds "and N more" as a last one.
func List(items []string, limit int) []string {
	if len(items) <= limit {
		return items
	}
	return append(slices.Clip(items[:limit]), fmt.Sprintf("and %d more", len(items)-limit))
}

// Join is List on one line: "a, b and 3 more".
func Join(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}
