package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/piharness/pi-harness/bench/internal/report"
	"github.com/piharness/pi-harness/internal/scripted"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
)

// sample is a small project that takes much longer to build from nothing than after an edit, where its language builds.
type sample struct {
	name string
	// edited has the text "edit 0", in a string that ends up in the program.
	edited string
	files  map[string]string
}

// numbered repeats a line for each of n numbers.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

var samples = []sample{
	{"Go", "lib.go", map[string]string{
		"go.mod":      "module sample\n\ngo 1.24\n",
		"lib.go":      "package sample\n\nimport \"net/http\"\n\nfunc Name() string { return http.StatusText(200) + \"edit 0\" }\n",
		"lib_test.go": "package sample\n\nimport \"testing\"\n\nfunc TestName(t *testing.T) {\n\tif Name() == \"\" {\n\t\tt.Fail()\n\t}\n}\n",
	}},
	{"Rust", "src/lib.rs", map[string]string{
		".gitignore":       "target\nCargo.lock\n",
		"Cargo.toml":       "[package]\nname = \"sample\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\nheavy = { path = \"heavy\" }\n",
		"heavy/Cargo.toml": "[package]\nname = \"heavy\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
		"heavy/src/lib.rs": numbered(1500, "#[derive(Debug, Clone, Default, PartialEq, Hash)] pub struct S%d { pub a: String, pub b: Vec<u32> }"),
		"src/lib.rs":       "pub fn name() -> String { heavy::S1::default().a + \"edit 0\" }\n#[test]\nfn named() { assert!(!name().is_empty()) }\n",
	}},
	{"Python", "lib.py", map[string]string{
		".gitignore":  "__pycache__\n.pytest_cache\n",
		"lib.py":      "def name():\n    return 'edit 0'\n",
		"test_lib.py": "import lib\n" + numbered(50, "def test_%d():\n    assert lib.name()"),
	}},
	{"Node", "lib.js", map[string]string{
		"package.json": `{"name": "sample", "scripts": {"test": "node --test"}}`,
		"lib.js":       "exports.name = () => 'edit 0'\n",
		"lib.test.js":  numbered(50, "require('node:test')('name %d', () => require('node:assert')(require('./lib').name()))"),
	}},
	{"C++ with CMake", "name.cc", map[string]string{
		".gitignore": "build\n",
		"CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(sample CXX)\nadd_executable(app main.cc name.cc)\n" +
			"enable_testing()\nadd_test(NAME app COMMAND app)\n",
		"name.cc": "const char *name() { return \"edit 0\"; }\n",
		"main.cc": "#include <regex>\nconst char *name();\nint main() { return !std::regex_search(name(), std::regex(\"edit\")); }\n",
	}},
	mavenSample,
}

var mavenSample = sample{"Java with Maven", "src/main/java/Lib.java", map[string]string{
	".gitignore": "target\n",
	"pom.xml": `<project><modelVersion>4.0.0</modelVersion><groupId>sample</groupId><artifactId>sample</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope></dependency></dependencies>
</project>`,
	"src/main/java/Lib.java":     "class Lib { static String name() { return \"edit 0\"; } }\n",
	"src/test/java/LibTest.java": "public class LibTest { @org.junit.Test public void named() { org.junit.Assert.assertNotNull(Lib.name()); } }\n",
}}

func (s sample) write(dir string) (err error) {
	for name, text := range s.files {
		err = errors.Join(err, writeFile(filepath.Join(dir, name), text))
	}
	return err
}

// edit changes one line to something that no build has seen.
func (s sample) edit() string {
	return fmt.Sprintf(`sed -i.old -E "s/edit [0-9]+/edit %d/" %s && rm %[2]s.old`, time.Now().UnixNano(), s.edited)
}

// fetchMavenPlugins runs while there is still a network.
func fetchMavenPlugins(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "bench-maven")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := mavenSample.write(dir); err != nil {
		return err
	}
	_, err = shell(ctx, dir, os.Environ(), "mvn -B -q test")
	return err
}

// repositories times a task that edits one line and runs the tests, beside two such runs in the warm checkout.
func (b *bench) repositories(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 4*patience)
	defer cancel()
	table := report.Table{
		Title:   "A task that edits one line and runs the tests, in ms",
		Columns: []string{"project", "from nothing", "two runs in the warm checkout", "first task", "later tasks (range)"},
	}
	for _, s := range samples {
		if err := b.withHome(ctx, func(h *home) error { return h.editAndTest(ctx, s, &table) }); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	table.Print(b.out)
	b.projects = table
	return nil
}

func (h *home) editAndTest(ctx context.Context, s sample, table *report.Table) error {
	dir, err := h.NewDir("sample")
	if err != nil {
		return err
	}
	if err := s.write(dir); err != nil {
		return err
	}
	test := ecosystem.TestCommand(os.DirFS(dir), ecosystem.Host{})
	model, err := scripted.Start(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Call("bash", scripted.Args{"command": s.edit() + " && " + test})
		}
		if strings.Contains(r.LastResult(), "exited with code") {
			return scripted.HTTPError(400, "the tests failed in the sandbox: "+r.LastResult())
		}
		return scripted.Text("Done.")
	})
	if err != nil {
		return err
	}
	defer model.Close()
	if err := os.WriteFile(filepath.Join(h.dir, "harness.yaml"), []byte(model.Config(scripted.Chat)), 0o600); err != nil {
		return err
	}
	// timed keeps the first error.
	timed := func(script string) (took time.Duration) {
		if err == nil {
			took, err = shell(ctx, dir, append(h.env, "GOWORK=off"), script)
		}
		return took
	}
	cold := timed(test)
	var twice, tasks []time.Duration
	for range *rounds {
		twice = append(twice, timed(s.edit()+" && "+test)+timed(s.edit()+" && "+test))
	}
	// The server is started beforehand, and has never seen the project.
	timed("git init -q && git add -A && git -c user.name=bench -c user.email=bench@example.invalid commit -qm start && pi-harness list")
	for range 1 + *rounds {
		// Exit status 4 is a task whose checks pass and do not prove the edit.
		tasks = append(tasks, timed("pi-harness run --pipeline solo --suite '"+test+"' 'Edit one line.' || [ $? = 4 ]"))
	}
	if err != nil {
		return err
	}
	limit := report.Median(twice)*5/4 + 2*time.Second
	table.Add(s.name, report.Millis(cold), report.Millis(report.Median(twice)), report.Millis(tasks[0]), spread(tasks[1:]))
	slower := max(tasks[0], report.Median(tasks[1:]))
	h.targets.Add(s.name+": the slower of the first task and a later one", report.Millis(slower)+" ms",
		report.Millis(limit)+" ms: 1.25 times two runs, and 2 s", report.Verdict(slower <= limit))
	return nil
}
