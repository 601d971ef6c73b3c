package testfiles

import (
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/pelletier/go-toml/v2"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
)

// A mix takes apart the change to a file that holds both code and tests. It returns the new code with the old tests
// and the old code with the new tests, unless the tests do not differ.
type mix func(before, after string) (withOldTests, withNewTests string, differ bool)

type mixer struct {
	used *Trace
	// codeNames are the stems and folders of source files that came or went.
	codeNames map[string]bool
}

func (m mixer) forFile(file File) mix {
	if file.Role >= Case || file.New == nil {
		return nil
	}
	switch name := path.Base(file.Path); {
	case path.Ext(name) == ".rs":
		return swapping(rustTests)
	case name == "package.json":
		return m.packageJSON
	case name == "pyproject.toml":
		return pyproject
	case name == "setup.cfg":
		return swapping(pytestSection)
	case strings.HasPrefix(name, "vite.config.") && m.used.programs["vitest"]:
		return byHunk(func(string, string) bool { return false })
	case file.Old == nil:
		return nil
	case name == "go.mod", name == "go.work", name == "Cargo.toml":
		return byHunk(func(removed, added string) bool { return !redirectsTests().MatchString(removed + added) })
	case m.used.programs[buildTool(name)]:
		return byHunk(m.onlyBuilds)
	}
	return nil
}

// swapping makes a mix from a function that cuts a text's tests out.
func swapping(cut func(text string) (code, tests string)) mix {
	return func(before, after string) (string, string, bool) {
		oldCode, oldTests := cut(before)
		newCode, newTests := cut(after)
		return newCode + "\n" + oldTests, oldCode + "\n" + newTests, oldTests != newTests
	}
}

func pytestSection(text string) (code, tests string) {
	inside := false
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "[") {
			inside = strings.Contains(line, "pytest") || strings.Contains(line, "coverage")
		}
		if inside {
			tests += line
		} else {
			code += line
		}
	}
	return code, tests
}

type object = map[string]any

// swapKeys exchanges the values of the matching keys between two objects, and reports whether any differed.
func swapKeys(a, b object, matches func(key string) bool) (differ bool) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if !matches(key) || reflect.DeepEqual(a[key], b[key]) {
			continue
		}
		a[key], b[key], differ = b[key], a[key], true
		for _, side := range []object{a, b} {
			if side[key] == nil {
				delete(side, key)
			}
		}
	}
	return differ
}

// child returns the object under a key, which it makes if need be.
func child(parent object, key string) object {
	if _, ok := parent[key].(object); !ok {
		parent[key] = object{}
	}
	return parent[key].(object)
}

func among(keys ...string) func(string) bool {
	return func(key string) bool { return slices.Contains(keys, key) }
}

var (
	testScript = lazyregexp.New(`^(pre|post)?test(:|$)`)
	// standIn matches a dependency's version that points at some other package.
	standIn     = lazyregexp.New(`^(file:|link:|npm:|portal:|\.|/)`)
	testLibrary = lazyregexp.New(`jest|mocha|chai|vitest|assert|expect|should|sinon|^(tape?|ava)$`)
)

func (m mixer) packageJSON(before, after string) (string, string, bool) {
	older, newer := object{}, object{}
	_ = json.Unmarshal([]byte(strings.TrimPrefix(before, "\ufeff")), &older) // A missing or broken one sets nothing.
	if json.Unmarshal([]byte(strings.TrimPrefix(after, "\ufeff")), &newer) != nil || older == nil || newer == nil {
		return "", "", false
	}
	// The order of these keys has a meaning, and a map would lose it.
	keepOrder(before, older, "exports", "imports")
	keepOrder(after, newer, "exports", "imports")
	differ := swapKeys(older, newer, among("jest", "mocha", "ava", "tap", "nyc", "c8"))
	differ = swapKeys(child(older, "scripts"), child(newer, "scripts"), func(name string) bool {
		return m.used.npmScripts[name] || testScript().MatchString(name)
	}) || differ
	for _, kind := range []string{"dependencies", "devDependencies", "overrides", "resolutions"} {
		versions := child(newer, kind)
		differ = swapKeys(child(older, kind), versions, func(name string) bool {
			version, _ := versions[name].(string)
			return testLibrary().MatchString(name) && standIn().MatchString(version)
		}) || differ
	}
	withOld, _ := json.MarshalIndent(newer, "", "  ") // What was decoded can be encoded.
	withNew, _ := json.MarshalIndent(older, "", "  ")
	return string(withOld) + "\n", string(withNew) + "\n", differ
}

func keepOrder(text string, decoded object, keys ...string) {
	var raw map[string]json.RawMessage
	_ = json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &raw)
	for _, key := range keys {
		if raw[key] != nil {
			decoded[key] = raw[key]
		}
	}
}

func pyproject(before, after string) (string, string, bool) {
	older, newer := object{}, object{}
	_ = toml.Unmarshal([]byte(before), &older) // A missing or broken one sets nothing.
	if toml.Unmarshal([]byte(after), &newer) != nil {
		return "", "", false
	}
	differ := swapKeys(child(older, "tool"), child(newer, "tool"), among("pytest", "coverage", "tox", "ruff", "mypy", "pyright"))
	withOld, _ := toml.Marshal(newer) // What was decoded can be encoded.
	withNew, _ := toml.Marshal(older)
	return string(withOld), string(withNew), differ
}

// byHunk makes a mix from a function that says whether a hunk of the change is code.
func byHunk(isCode func(removed, added string) bool) mix {
	return func(before, after string) (string, string, bool) {
		var code, tests []udiff.Edit
		for _, edit := range udiff.Lines(before, after) {
			if isCode(before[edit.Start:edit.End], edit.New) {
				code = append(code, edit)
			} else {
				tests = append(tests, edit)
			}
		}
		withOld, _ := udiff.Apply(before, code) // Some of a diff's edits are as consistent as all of them.
		withNew, _ := udiff.Apply(before, tests)
		return withOld, withNew, len(tests) > 0
	}
}

var (
	redirectsTests = lazyregexp.New(`(?i)(test|assert|gomega|ginkgo).*(=>|path *=)|\[(\[test|profile\.(test|dev))|(harness|doctest|autotests|assertions|checks|\btest) *=`)
	aboutTests     = lazyregexp.New(`(?i)test|check|skip|ignore|shell|assert|NDEBUG|MAKEFLAGS|include +[^(]|exit|-D`)
	buildWord      = lazyregexp.New(`[\w./+-]+|[^\s\w,'"\\]`)
	dependencyLine = lazyregexp.New(`^\s*((</?(dependency|dependencies|groupId|artifactId|version|scope|type|classifier|optional|[\w.-]+\.version)>[^<]*)*` +
		`|(api|implementation|compileOnly|runtimeOnly|test(Implementation|RuntimeOnly|CompileOnly))\W+[\w.:@+${}-]+\W*)$`)
)

// onlyBuilds reports whether a hunk of a build file does no more than follow the code: it lists source files that
// came or went, gives a new one a rule, or declares dependencies.
func (m mixer) onlyBuilds(removed, added string) bool {
	namesCode := func(word string) bool { return m.codeNames[stem(word)] }
	oldWords, newWords := buildWord().FindAllString(removed, -1), buildWord().FindAllString(added, -1)
	if removed == "" && slices.ContainsFunc(newWords, namesCode) && !aboutTests().MatchString(added) {
		return true
	}
	if slices.Equal(slices.DeleteFunc(oldWords, namesCode), slices.DeleteFunc(newWords, namesCode)) {
		return true
	}
	for line := range strings.Lines(removed + added) {
		if !dependencyLine().MatchString(strings.TrimSpace(line)) {
			return false
		}
	}
	return true
}

// mentionsTests reports whether the lines in which two versions of a build file differ say anything of tests.
func mentionsTests(before, after string) bool {
	return slices.ContainsFunc(udiff.Lines(before, after), func(edit udiff.Edit) bool {
		return aboutTests().MatchString(before[edit.Start:edit.End] + edit.New)
	})
}
