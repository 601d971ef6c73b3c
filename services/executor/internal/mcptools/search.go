package mcptools

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/tools"
)

const (
	// OpenAI takes 128 tools. Long before that, descriptions cost more than the searches that they save.
	maxOffered      = 64
	maxOfferedBytes = 64 << 10
	maxNamesBytes   = 4 << 10
	maxFound        = 5
)

// Offer chooses what a model is shown of each server's tools. While they are too many, the largest server's are
// left to be found by search, and the two tools for that are returned with the rest.
func Offer(byServer map[string][]*tools.Tool) (direct []*tools.Tool, indirect []*harnessv1.ToolSpec) {
	size := func(server string) (bytes int) {
		for _, t := range byServer[server] {
			bytes += len(t.Name) + len(t.Description) + len(t.Parameters)
		}
		return bytes
	}
	servers := slices.Sorted(maps.Keys(byServer))
	slices.SortStableFunc(servers, func(a, b string) int { return size(a) - size(b) })
	var deferred []string
	bytes := 0
	for _, server := range servers {
		if len(direct)+len(byServer[server]) <= maxOffered && bytes+size(server) <= maxOfferedBytes {
			direct, bytes = append(direct, byServer[server]...), bytes+size(server)
		} else {
			deferred = append(deferred, server)
		}
	}
	slices.SortStableFunc(direct, func(a, b *tools.Tool) int { return strings.Compare(a.Name, b.Name) })
	if len(deferred) == 0 {
		return direct, nil
	}
	description := "Find more tools by keywords or name, to use with " + tool.CallName + ". They are:"
	for _, server := range deferred {
		var names []string
		for _, t := range byServer[server] {
			names = append(names, t.Name[strings.LastIndex(t.Name, "__")+2:])
		}
		listed := strings.Join(names, " ")
		if limit := maxNamesBytes / len(deferred); len(listed) > limit {
			listed = listed[:limit] + "..."
		}
		description += fmt.Sprintf("\n%s (%d): %s", server, len(names), listed)
	}
	return direct, []*harnessv1.ToolSpec{
		{Name: tool.SearchName, Description: description, Parameters: SearchParameters},
		// The arguments are text, since some providers let a model fill in only an object whose fields are listed.
		{Name: tool.CallName, Description: "Call a tool that " + tool.SearchName + " found.", Parameters: `{"type":"object","properties":{` +
			`"name":{"type":"string"},"arguments":{"type":"string","description":"A JSON object"}},"required":["name"]}`},
	}
}

// SearchParameters is the schema of tool.SearchName.
const SearchParameters = `{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`

// Search describes the tools that fit a query best. A word counts for more in a name, and the fewer tools have it.
func Search(all []*tools.Tool, query string) string {
	scores := map[*tools.Tool]float64{}
	words := strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	names, descriptions := make([]string, len(all)), make([]string, len(all))
	for i, t := range all {
		names[i], descriptions[i] = strings.ToLower(t.Name), strings.ToLower(t.Description)
	}
	for _, word := range words[:min(len(words), 30)] {
		word = strings.TrimSuffix(word, "s")
		hits := map[*tools.Tool]float64{}
		for i, t := range all {
			if strings.Contains(names[i], word) {
				hits[t] = 3
			} else if strings.Contains(descriptions[i], word) {
				hits[t] = 1
			}
		}
		for t, weight := range hits {
			scores[t] += weight / float64(len(hits))
		}
	}
	found := slices.DeleteFunc(slices.Clone(all), func(t *tools.Tool) bool { return t.Name != query && !strings.HasSuffix(t.Name, "__"+query) })
	if len(found) == 0 {
		found = slices.DeleteFunc(slices.Clone(all), func(t *tools.Tool) bool { return scores[t] == 0 })
		slices.SortStableFunc(found, func(a, b *tools.Tool) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), len(a.Name)-len(b.Name)) })
	}
	if len(found) == 0 {
		return "No tool fits. Try other words, or a server's name."
	}
	var text strings.Builder
	var others []string
	for i, t := range found {
		if entry := fmt.Sprintf("%s: %s\nArguments: %s\n\n", t.Name, t.Description, t.Parameters); i == 0 || i < maxFound && text.Len()+len(entry) < tool.MaxBytes/2 {
			text.WriteString(entry)
		} else {
			others = append(others, t.Name)
		}
	}
	if len(others) > 0 {
		text.WriteString("Also: " + tool.Head(strings.Join(others, ", "), maxNamesBytes))
	}
	return strings.TrimSpace(text.String())
}
