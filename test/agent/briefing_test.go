package agent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/files/checkout"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAgentsStartWithAMapAndTheCoderWithItsTargetFiles(t *testing.T) {
	s := inShared(t)
	repo := repository(t, map[string]string{"pkg/small": "small-text\n", "pkg/long": strings.Repeat("a line of long-text\n", 1500), "pkg/ask-first": "private-text\n"})
	source, err := checkout.Import(t.Context(), repo, s.Client.BlobStore(), checkout.ImportOptions{})
	require.NoError(t, err)
	first := make(chan *scripted.Request, 10)
	task, err := s.Client.Submit(t.Context(), &harnessv1.TaskSpec{Source: source, Goal: tag(scripted.ByAgent(map[string]scripted.Script{
		"planner": scripted.Steps(scripted.Call("read", scripted.Args{"path": "pkg/small"}), scripted.Call("handoff", scripted.Args{
			"to": "coder", "spec": "Do it.", "context_refs": []string{"1"}, "targets": []string{"pkg/long", "pkg/new", "pkg/ask-first", "../outside", "pkg/small"},
		})),
		"coder": func(r *scripted.Request) scripted.Reply {
			first <- r
			return thenDone(scripted.Bash("touch pkg/new"))(r)
		},
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
	}))})
	require.NoError(t, err)
	s.succeeds(task.GetId())

	r := <-first
	assert.Contains(t, r.System, "pkg/: ask-first long(29KB) small")
	assert.Contains(t, r.Brief(), "small-text")
	assert.Contains(t, r.Brief(), "planner-1:1: read pkg/small")
	assert.NotContains(t, r.Brief(), "long-text")
	assert.NotContains(t, r.Brief(), "private-text", "a rule holds that read for approval")
}

func TestAnAgentIsToldWhyNoTestPassesOnTheStartingTree(t *testing.T) {
	s := inShared(t)
	repo := repository(t, map[string]string{"check.sh": "test -e lib || { echo cannot import lib; exit 1; }\n"})
	source, err := checkout.Import(t.Context(), repo, s.Client.BlobStore(), checkout.ImportOptions{})
	require.NoError(t, err)
	task, err := s.Client.Submit(t.Context(), &harnessv1.TaskSpec{Source: source, Pipeline: "solo", Suite: "sh check.sh", Goal: tag(func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Mentions("made-lib"):
			return scripted.Text("Done.")
		case r.Mentions("The output ended with:\ncannot import lib"):
			return scripted.Bash("touch lib; echo made-lib")
		}
		// On a slow machine the news arrives after the first request.
		return scripted.Bash("sleep 0.2")
	})})
	require.NoError(t, err)
	s.succeeds(task.GetId())
}

func TestOfALongTargetTheCoderGetsThePartsThatThePlannerReadAndTheFoldersInstructions(t *testing.T) {
	s := inShared(t)
	var long strings.Builder
	for line := 1; line <= 1900; line++ {
		fmt.Fprintf(&long, "this is the line %d.\n", line)
	}
	repo := repository(t, map[string]string{"pkg/long": long.String(), "pkg/AGENTS.md": "Use tabs here.\n"})
	source, err := checkout.Import(t.Context(), repo, s.Client.BlobStore(), checkout.ImportOptions{})
	require.NoError(t, err)
	first := make(chan *scripted.Request, 10)
	task, err := s.Client.Submit(t.Context(), &harnessv1.TaskSpec{Source: source, Goal: tag(scripted.ByAgent(map[string]scripted.Script{
		"planner": scripted.Steps(
			scripted.Call("read", scripted.Args{"path": "pkg/long", "offset": 700, "limit": 10}).And("grep", scripted.Args{"pattern": "line 1500", "context": 2}),
			scripted.Call("handoff", scripted.Args{"to": "coder", "spec": "Do it.", "targets": []string{"pkg/long"}})),
		"coder": func(r *scripted.Request) scripted.Reply {
			first <- r
			return thenDone(scripted.Bash("yes 'the same complaint' | head -n 500; touch pkg/new; false"))(r)
		},
		"reviewer": scripted.Steps(scripted.Call("verdict", scripted.Args{"approve": true})),
	}))})
	require.NoError(t, err)
	s.succeeds(task.GetId())

	brief := (<-first).Brief()
	for _, shown := range []string{`from_line="700"`, "line 709.", "line 1498.", "line 1502.", "Use tabs here."} {
		assert.Equal(t, 1, strings.Count(brief, shown), shown)
	}
	assert.NotContains(t, brief, "line 710.")
	assert.Contains(t, (<-first).LastResult(), "the same complaint\n[498 more lines, the same as above.]")
}
