package model

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// What a request can have a provider do besides running the model. Each either reaches past the sandbox or costs more
// than the tokens that are counted, so it has to be granted. Any other hosted tool goes by its type's name.
const (
	hostedSearch = "web_search"
	// hostedFetch includes an image or a file that is given by its address.
	hostedFetch = "web_fetch"
	hostedCode  = "code_execution"
	hostedMCP   = "mcp"
	// hostedStorage is the files, prompts and conversations that the provider keeps for the key.
	hostedStorage = "storage"
	otherModels   = "other_models"
	premiumTier   = "premium_tier"
	// severalReplies would hide all but the first from whoever checks a reply's calls.
	severalReplies = "several_replies"
)

// hostedKeys are the keys of a request that switch such a thing on, at any provider.
var hostedKeys = map[string][]string{
	hostedSearch:  {"web_search_options", "search_parameters", "enable_search", "plugins"},
	hostedCode:    {"container"},
	hostedMCP:     {"mcp_servers"},
	hostedStorage: {"previous_response_id", "conversation", "prompt", "background", "thread", "cachedContent", "data_sources"},
	otherModels:   {"fallbacks", "models", "preset"},
}

var (
	hostedToolTypes = []struct {
		is   func(string) bool
		name string
	}{
		{anyOf(`^(web|google|enterprise_?web|x)_?search`), hostedSearch},
		{anyOf(`^web_fetch`, `^url_?context`), hostedFetch},
		{anyOf(`^code_?(execution|interpreter)`, `^shell$`), hostedCode},
		{anyOf(`^mcp`), hostedMCP},
		{anyOf(`^file_?search`, `^retrieval`), hostedStorage},
	}
	toolVersion = regexp.MustCompile(`_\d{8}$`)
)

func (in *Inspection) hostedTool(kind string) {
	name := toolVersion.ReplaceAllString(kind, "")
	for _, known := range hostedToolTypes {
		if known.is(kind) {
			name = known.name
		}
	}
	in.Hosted = append(in.Hosted, cmp.Or(name, "untyped_tool"))
}

func (in *Inspection) hostedFeatures(body document) {
	for name, keys := range hostedKeys {
		if slices.ContainsFunc(keys, func(key string) bool { return body.loosely(key).set() }) {
			in.Hosted = append(in.Hosted, name)
		}
	}
	tier := strings.ToLower(body.loosely("service_tier").text())
	if body.get("speed").text() == "fast" || !slices.Contains([]string{"", "auto", "default", "flex", "standard", "standard_only"}, tier) {
		in.Hosted = append(in.Hosted, premiumTier)
	}
	for _, count := range []document{body.loosely("n"), body.loosely("generationConfig").loosely("candidateCount")} {
		if count.set() && count.value != 1.0 {
			in.Hosted = append(in.Hosted, severalReplies)
		}
	}
}

// hostedContent finds the blocks whose bytes the provider would get for itself. A call's arguments are not blocks.
func (in *Inspection) hostedContent(blocks document) {
	for _, block := range blocks.list() {
		addresses := []document{
			block.get("source", "url"), block.get("file_url"), block.get("image_url"), block.get("image_url", "url"),
			block.get("video_url", "url"), block.loosely("fileData").loosely("fileUri"),
		}
		if slices.ContainsFunc(addresses, func(d document) bool { return d.text() != "" && !strings.HasPrefix(d.text(), "data:") }) {
			in.Hosted = append(in.Hosted, hostedFetch)
		}
		if block.get("file_id").set() || block.get("source", "file_id").set() || block.get("file", "file_id").set() {
			in.Hosted = append(in.Hosted, hostedStorage)
		}
		in.hostedContent(block.get("content"))
		in.hostedContent(block.get("source", "content"))
	}
}
