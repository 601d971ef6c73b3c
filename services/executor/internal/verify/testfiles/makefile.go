package testfiles

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	"github.com/piharness/pi-harness/internal/tools/testreport"
)

var (
	makeVariable  = lazyregexp.New(`^(?:export +)?([\w.]+) *[:?]*= *(.*)`)
	makeRule      = lazyregexp.New(`^([^\s:=#][^:=]*)::? *([^;#]*)(?:; *(.*))?`)
	makeInclude   = lazyregexp.New(`(?m)^-?include |%`)
	makeReference = lazyregexp.New(`\$[({]([\w.]+)[)}]`)
)

type rule struct{ prerequisites, recipe []string }

// makefile is enough of one to follow its recipes: explicit rules and plain variables.
type makefile struct {
	rules     map[string]*rule
	variables map[string]string
	first     string
}

func parseMakefile(text string) *makefile {
	m := &makefile{rules: map[string]*rule{}, variables: map[string]string{"MAKE": "make"}}
	var current []string
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\\\n", " "), "\n") {
		recipe, inRecipe := strings.CutPrefix(line, "\t")
		if variable := makeVariable().FindStringSubmatch(line); variable != nil {
			m.variables[variable[1]] = m.expand(variable[2])
		} else if head := makeRule().FindStringSubmatch(line); head != nil {
			current, recipe, inRecipe = strings.Fields(m.expand(head[1])), head[3], head[3] != ""
			m.addRules(current, strings.Fields(m.expand(head[2])))
		}
		if inRecipe {
			for _, target := range current {
				m.rules[target].recipe = append(m.rules[target].recipe, strings.TrimLeft(recipe, "@+- \t"))
			}
		}
	}
	return m
}

func (m *makefile) addRules(targets, prerequisites []string) {
	for _, target := range targets {
		m.rules[target] = cmp.Or(m.rules[target], &rule{})
		m.rules[target].prerequisites = append(m.rules[target].prerequisites, prerequisites...)
		if m.first == "" && !strings.HasPrefix(target, ".") {
			m.first = target
		}
	}
}

func (m *makefile) expand(text string) string {
	const longest = 16 << 10 // Variables that repeat each other grow without end.
	return makeReference().ReplaceAllStringFunc(text, func(reference string) string {
		value := m.variables[reference[2:len(reference)-1]]
		return value[:min(len(value), longest)]
	})
}

func (t *tracer) make(call testreport.Call, at position) {
	var targets []string
	names := []string{"GNUmakefile", "makefile", "Makefile"}
	for i := 1; i < len(call.Words); i++ {
		switch word := call.Words[i]; {
		case call.Words[i-1] == "-C":
			at.dir = path.Join(at.dir, word)
		case call.Words[i-1] == "-f":
			names = []string{word}
		case !strings.HasPrefix(word, "-") && !strings.Contains(word, "="):
			targets = append(targets, word)
		}
	}
	var text string
	for _, name := range names {
		text = cmp.Or(text, t.read(path.Join(at.dir, name)))
	}
	m := parseMakefile(text)
	if len(targets) == 0 {
		targets = []string{m.first}
	}
	// What an included or generated Makefile does is not known.
	unknown := slices.ContainsFunc(targets, func(target string) bool { return m.rules[target] == nil })
	t.scriptGates = t.scriptGates || unknown
	t.LacksEntryPoint = t.LacksEntryPoint || unknown && !at.nested && !makeInclude().MatchString(text) && !t.programs["cmake"] && !t.programs["configure"]
	at.nested = true
	t.makeTargets(m, targets, at)
}

func (t *tracer) makeTargets(m *makefile, targets []string, at position) {
	for i, target := range targets {
		rule := m.rules[target]
		if rule == nil || !t.firstVisit("make", at.dir, target) {
			continue
		}
		inner := at
		inner.gates = at.gates || i < len(targets)-1 || len(rule.recipe) > 0
		t.makeTargets(m, rule.prerequisites, inner)
		for j, line := range rule.recipe {
			inner.gates = at.gates || i < len(targets)-1 || j < len(rule.recipe)-1
			t.script(strings.ReplaceAll(m.expand(line), "$$", "$"), inner)
		}
	}
}
