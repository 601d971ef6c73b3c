// Package eval compares variants of the harness on a suite of tasks, as a client of the public API.
//
// Every variant gets the same tasks, budgets and repeats. A result is judged in a task of its own, by tests that are
// in none of the agents' files. The server is the only record: each run's request id follows from its content, so an
// evaluation that is started again finds its runs where they are.
package eval

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/core/yamlfile"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Starter names the suite that is built in.
const Starter = "starter"

const (
	maxTasks           = 10_000
	defaultTestTimeout = 10 * time.Minute
)

//go:embed starter.yaml
var starter []byte

// Suite is a list of tasks and the terms on which every variant works on them.
type Suite struct {
	Name    string `yaml:"name"`
	Repeats int    `yaml:"repeats"`
	Limits  Limits `yaml:"limits"`
	Tasks   []Task `yaml:"tasks"`

	// file is the suite's own path, if it has one.
	file string
}

// Limits is the budget of one run.
type Limits struct {
	Tokens       int64   `yaml:"tokens"`
	CostUSD      float64 `yaml:"cost_usd"`
	Duration     string  `yaml:"duration"`
	CallsPerTool int64   `yaml:"calls_per_tool"`
	Steps        int64   `yaml:"steps"`
}

func (l Limits) proto() *harnessv1.Limits {
	return &harnessv1.Limits{Tokens: l.Tokens, CostUsd: l.CostUSD, Duration: l.Duration, CallsPerTool: l.CallsPerTool, Steps: l.Steps}
}

// Task is one problem. Agents see its goal, its starting files and its checks, and nothing else.
type Task struct {
	ID   string `yaml:"id"`
	Goal string `yaml:"goal"`
	// The starting tree is a git repository at a ref, or plain files, or those files on top of the repository.
	Repo   string   `yaml:"repo"`
	Ref    string   `yaml:"ref"`
	Files  Files    `yaml:"files"`
	Accept []string `yaml:"accept"`

	// Hidden is laid over a result before Test runs. MustPass names tests that Test has to report as passed.
	Hidden   Files         `yaml:"hidden"`
	Test     string        `yaml:"test"`
	MustPass []string      `yaml:"must_pass"`
	Timeout  time.Duration `yaml:"timeout"`
	Solution Files         `yaml:"solution"`

	// These stand for Hidden and Solution in a task from SWE-bench.
	hiddenPatch, solutionPatch string
}

// LoadOptions are what a SWE-bench file leaves unsaid.
type LoadOptions struct {
	// Repos is the folder of the clones.
	Repos string
}

// LoadSuite reads Starter, a .jsonl file in SWE-bench's form, or a YAML file.
func LoadSuite(path string, options LoadOptions) (*Suite, error) {
	suite, err := loadSuite(path, options)
	if err == nil {
		err = suite.check()
	}
	if err != nil {
		return nil, new(yamlfile.Decoder).Locate(path, err)
	}
	return suite, nil
}

func loadSuite(path string, options LoadOptions) (*Suite, error) {
	suite := &Suite{Name: baseName(path), Repeats: 1}
	if path == Starter {
		return suite, decodeYAML(starter, suite)
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	suite.file, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if strings.EqualFold(filepath.Ext(path), ".jsonl") {
		suite.Tasks, err = readInstances(text, options.Repos)
		return suite, err
	}
	if err := decodeYAML(text, suite); err != nil {
		return nil, err
	}
	for i := range suite.Tasks {
		task := &suite.Tasks[i]
		resolve(filepath.Dir(suite.file), &task.Repo, &task.Files.Dir, &task.Hidden.Dir, &task.Solution.Dir)
	}
	return suite, nil
}

// Compiling this takes milliseconds, which every command would pay at its start.
var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._-]{0,79}$`) })

func checkName(key, name string) error {
	if !validName().MatchString(name) || len(name) > 200 {
		return fmt.Errorf("the %s %q must be up to 80 letters, digits, dots, - and _, and start with a letter or digit", key, name)
	}
	return nil
}

func (s *Suite) check() error {
	if len(s.Tasks) == 0 || len(s.Tasks) > maxTasks {
		return fmt.Errorf("has %d tasks; give from 1 to %d", len(s.Tasks), maxTasks)
	}
	seen := map[string]bool{}
	for i := range s.Tasks {
		task := &s.Tasks[i]
		if err := task.check(); err != nil {
			return fmt.Errorf("task %d (%s): %w", i+1, task.ID, err)
		}
		if seen[task.ID] {
			return fmt.Errorf("two tasks have the id %q; rename one", task.ID)
		}
		seen[task.ID], task.Timeout = true, cmp.Or(task.Timeout, defaultTestTimeout)
	}
	return checkName("name", s.Name)
}

func (t *Task) check() error {
	switch {
	case strings.TrimSpace(t.Goal) == "":
		return errors.New("it has no goal; say what the agents should do")
	case strings.TrimSpace(t.Test) == "":
		return errors.New("it has no test; give the command that judges a result")
	case t.Ref != "" && t.Repo == "":
		return errors.New("it has a ref and no repo; name the repository's folder")
	}
	for _, name := range t.MustPass {
		if strings.TrimSpace(name) == "" || strings.Contains(name, "\n") {
			return fmt.Errorf("%q cannot be the name of a test", name)
		}
	}
	return cmp.Or(checkName("id", t.ID), t.Files.check(), t.Hidden.check(), t.Solution.check())
}

// Keep drops all but the named tasks. With no names it keeps all.
func (s *Suite) Keep(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	for _, id := range ids {
		if !slices.ContainsFunc(s.Tasks, func(task Task) bool { return task.ID == id }) {
			return fmt.Errorf("the suite has no task %q", id)
		}
	}
	s.Tasks = slices.DeleteFunc(s.Tasks, func(task Task) bool { return !slices.Contains(ids, task.ID) })
	return nil
}
