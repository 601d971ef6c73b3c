package config

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"
)

// Runtime says how to run a program that speaks the Agent Client Protocol.
type Runtime struct {
	Command []string `yaml:"command"`
	// Install is the command that a person is told to run when the program is missing.
	Install string `yaml:"install"`
	// APIs lists the model protocols that it speaks, the preferred one first.
	APIs []string `yaml:"apis"`
	// Mode is the ACP session mode to choose.
	Mode string `yaml:"mode"`
	// Env, Files and SavedWhen are templates of RuntimeValues. Files and State are relative to the agent's home.
	Env   map[string]string `yaml:"env"`
	Files map[string]string `yaml:"files"`
	// State lists the folders that hold its conversations.
	State []string `yaml:"state"`
	// SavedWhen is text that the state holds once it has a call's result, for an agent that writes it late.
	SavedWhen string `yaml:"saved_when"`
	// SavedAtEnd says that the state is whole once the agent reports the end of its turn, so its exit is not awaited.
	SavedAtEnd bool `yaml:"saved_at_end"`
	// CrashedWhen is a regular expression for a call's result which says that one of the agent's own processes died.
	CrashedWhen string `yaml:"crashed_when"`
	// Tools says which built-in tool each of its own stands for. Without it, rules cannot be enforced.
	Tools map[string]RuntimeTool `yaml:"tools"`
	// HarmlessTools neither run commands nor touch files.
	HarmlessTools []string `yaml:"harmless_tools"`
	// HostedTools grants tools that the model's provider runs, such as web_search.
	HostedTools []string `yaml:"hosted_tools"`
}

// RuntimeTool maps one of an ACP agent's tools to a built-in one.
type RuntimeTool struct {
	As string `yaml:"as"`
	// Argument holds the command or the path.
	Argument string `yaml:"argument"`
}

// RuntimeValues are what a runtime's templates can name.
type RuntimeValues struct {
	URL, Key, Model, API           string
	ContextWindow, MaxOutputTokens int64
	// Call is the provider's id of a tool call.
	Call string
}

// Fill executes one of a runtime's templates.
func (v RuntimeValues) Fill(text string) (string, error) {
	parsed, err := template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(text)
	if err != nil {
		return "", err
	}
	var filled strings.Builder
	err = parsed.Execute(&filled, v)
	return filled.String(), err
}

//go:embed runtimes.yaml
var runtimesFile []byte

var builtinRuntimes = sync.OnceValue(func() map[string]Runtime {
	var file Config
	if err := operatorDecoder().Decode(runtimesFile, &file); err != nil {
		panic(err)
	}
	return file.Runtimes
})

func (c *Config) fillRuntimes() {
	filled := maps.Clone(builtinRuntimes())
	for name, runtime := range c.Runtimes {
		filled[name] = runtime.over(filled[name])
	}
	c.Runtimes = filled
}

// over fills what r leaves out from base. Maps are merged key by key.
func (r Runtime) over(base Runtime) Runtime {
	r.Install, r.Mode, r.SavedWhen = cmp.Or(r.Install, base.Install), cmp.Or(r.Mode, base.Mode), cmp.Or(r.SavedWhen, base.SavedWhen)
	r.CrashedWhen, r.SavedAtEnd = cmp.Or(r.CrashedWhen, base.CrashedWhen), r.SavedAtEnd || base.SavedAtEnd
	r.Env, r.Files, r.Tools = merged(base.Env, r.Env), merged(base.Files, r.Files), merged(base.Tools, r.Tools)
	r.Command, r.APIs, r.State = orList(r.Command, base.Command), orList(r.APIs, base.APIs), orList(r.State, base.State)
	r.HarmlessTools = slices.Concat(base.HarmlessTools, r.HarmlessTools)
	return r
}

func merged[V any](base, over map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

func orList(list, otherwise []string) []string {
	if list == nil {
		return otherwise
	}
	return list
}

func (c *Config) validateRuntimes() error {
	var errs []error
	for _, name := range names(c.Runtimes) {
		if slices.Contains([]string{RuntimeBuiltin, RuntimePerson, RuntimeSubmitter}, name) {
			return wrong("runtimes."+name, "is a name that the harness uses; choose another")
		}
		errs = append(errs, checkName("runtimes."+name, name), c.Runtimes[name].validate("runtimes."+name))
	}
	return cmp.Or(errs...)
}

func (r Runtime) validate(path string) error {
	errs := []error{
		required(path+".command", strings.Join(r.Command, "")), required(path+".apis", strings.Join(r.APIs, "")),
		required(path+".state", strings.Join(r.State, "")),
	}
	if _, err := regexp.Compile(r.CrashedWhen); err != nil {
		errs = append(errs, wrong(path+".crashed_when", "is not a regular expression: %v", err))
	}
	for _, api := range r.APIs {
		errs = append(errs, oneOf(path+".apis", api, OpenAIChat, OpenAIResponses, AnthropicMessages, Gemini))
	}
	for _, name := range slices.Concat(r.State, names(r.Files)) {
		if !filepath.IsLocal(name) || filepath.Clean(name) == "." || strings.HasPrefix(name, "~") {
			errs = append(errs, wrong(path, "names %q; give a path inside the agent's home, such as .agent/sessions", name))
		}
	}
	for _, name := range names(r.Tools) {
		key := fmt.Sprintf("%s.tools.%s", path, name)
		errs = append(errs, oneOf(key+".as", r.Tools[name].As, slices.Concat(readingTools, writingTools)...), required(key+".argument", r.Tools[name].Argument))
	}
	for _, text := range slices.Concat(slices.Collect(maps.Values(r.Env)), slices.Collect(maps.Values(r.Files)), []string{r.SavedWhen}) {
		if _, err := (RuntimeValues{}).Fill(text); err != nil {
			errs = append(errs, wrong(path, "has a template that cannot be filled: %v", err))
		}
	}
	return cmp.Or(errs...)
}

// ReportsCrash reports whether a call's result says that part of the agent died.
func (r Runtime) ReportsCrash(output string) bool {
	matches, _ := regexp.MatchString(r.CrashedWhen, output) // It was compiled when the file was read.
	return r.CrashedWhen != "" && matches
}
