package config_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

type (
	spec   = harnessv1.TaskSpec
	limits = harnessv1.Limits
)

func plan(t *testing.T, operator string, s *spec, repository string) *harnessv1.Plan {
	t.Helper()
	c := parse(t, operator)
	p, err := c.Plan(s, repository)
	require.NoError(t, err)
	require.Equal(t, parse(t, operator), c, "planning changes nothing for the next task")
	return p
}

func graph(p *harnessv1.Plan) (stages []string) {
	for _, s := range p.Stages {
		stages = append(stages, s.Id+":"+s.To+"<"+strings.Join(s.After, ","))
	}
	return stages
}

func TestBuiltInPipelines(t *testing.T) {
	p := plan(t, priced+"tools: {lint: {command: x}}\nmcp: {docs: {command: [x]}}", &spec{}, "")
	assert.Equal(t, []string{"plan:planner<", "review:reviewer<plan"}, graph(p))
	assert.Equal(t, []int32{4, 3, 16}, []int32{p.MaxRounds, p.MaxDepth, p.MaxWidth})
	require.Len(t, p.Agents, 3)
	for name, a := range p.Agents {
		assert.True(t, strings.HasPrefix(a.Prompt, "You are the "+name))
		assert.Equal(t, "default", a.Model)
		assert.Equal(t, name == "coder", a.Policy.Writes)
		assert.Equal(t, name == "reviewer", a.Reviews)
	}
	assert.Equal(t, []string{"read", "grep", "find", "ls", "bash"}, p.Agents["planner"].Policy.Tools)
	assert.Subset(t, p.Agents["coder"].Policy.Tools, []string{"write", "edit", "lint", "mcp__docs__*"})

	p = plan(t, local+"agents: {coder: {prompt: Mine.}}", &spec{Pipeline: "solo"}, "")
	assert.Equal(t, []string{"code:coder<"}, graph(p))
	assert.Equal(t, "Mine.", p.Agents["coder"].Prompt)
}

const strict = priced + `
limits: {tokens: 1000}
checks: {acceptance: [make lint], suite: make test}
tools: {deploy: {command: x}}
agents:
  coder: {tools: [read, write, bash], write_paths: ['src/**'], commands: ['go *'], rules: [{when: 'network != []'}], limits: {steps: 50}}
  gate: {runtime: person}
`

func TestRepositoryAndRequestCannotWiden(t *testing.T) {
	c := parse(t, strict)
	cases := map[string]string{
		"agents: {coder: {model: other}}":                           "has not configured",
		"agents: {coder: {tools: [deploy]}}":                        "more than the operator allows",
		"agents: {coder: {tools: ['*']}}":                           "more than the operator allows",
		"agents: {coder: {write_paths: ['**']}}":                    "more than the operator allows",
		"agents: {coder: {write_paths: ['src/../**']}}":             "more than the operator allows",
		"agents: {coder: {commands: ['*']}}":                        "more than the operator allows",
		"agents: {planner: {writes: true}}":                         "more than the operator allows",
		"agents: {mine: {tools: [deploy]}}":                         "more than the operator allows",
		"agents: {mine: {tools: [write, grep]}}":                    "more than the operator allows",
		"agents: {mine: {runtime: person, tools: [deploy]}}":        "more than the operator allows",
		"agents: {reviewer: {reviews: false}}":                      "only in the operator's",
		"agents: {gate: {runtime: builtin}}":                        "only the operator",
		"pipelines: {plan-code-review: {stages: [{agent: coder}]}}": "another name",
	}
	for _, key := range strings.Fields("models tenants sandbox policy tools mcp hooks git secrets api observability sla retention") {
		cases[key+": {}"], cases["<<: {"+key+": {}}"] = "only in the operator's", "only in the operator's"
	}
	cases["agents: {coder: {rules: ["+strings.Repeat("{when: 'true'},", 129)+"]}}"] = "more than 128"
	for text, want := range cases {
		_, err := c.Plan(&spec{}, text)
		assert.ErrorContains(t, err, want, text)
		assert.ErrorContains(t, c.CheckRequest(&spec{Config: text}, ""), want, text)
	}
	assert.ErrorContains(t, c.CheckRequest(&spec{Suite: "true"}, ""), "operator has set the suite")
}

func TestRepositoryAddsAndNarrows(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	p := plan(t, strict, &spec{Pipeline: "mine", Acceptance: []string{"go vet"}}, `
limits: {tokens: 999999999, duration: 5m, calls_per_tool: 0}
checks: {acceptance: ['echo ${SECRET}'], suite: 'true'}
agents:
  coder: {write_paths: [], commands: [], rules: [], limits: {steps: 500}}
  writer: {write_paths: ['src/docs/**'], rules: [{when: 'tool == "bash"', action: ask}]}
pipelines:
  mine:
    max_rounds: 100
    max_width: 2
    stages: [{agent: coder}, {agent: person}, {agent: writer, after: []}, {agent: coder, after: [person, writer]}]
`)
	assert.Equal(t, []string{"coder:coder<", "person:person<coder", "writer:writer<", "coder-2:coder<person,writer"}, graph(p))
	assert.Equal(t, []any{int64(1000), "5m0s", int64(2000), int32(4), int32(2)}, []any{p.Limits.Tokens, p.Limits.Duration, p.Limits.CallsPerTool, p.MaxRounds, p.MaxWidth})
	assert.Equal(t, []string{"go vet", "make lint", "echo ${SECRET}"}, p.Acceptance)
	assert.Equal(t, "make test", p.Suite)
	assert.Empty(t, p.Agents["person"].Model)
	for name, paths := range map[string]string{"coder": "src/**", "writer": "src/docs/**"} {
		a := p.Agents[name]
		assert.Equal(t, []string{"read", "write", "bash"}, a.Policy.Tools)
		assert.Equal(t, []string{paths}, a.Policy.WritePaths)
		assert.Equal(t, []string{"go *"}, a.Policy.Commands)
		assert.Equal(t, "network != [] deny", a.Policy.Rules[0].When+" "+a.Policy.Rules[0].Action)
		assert.EqualValues(t, 50, a.Limits.Steps)
	}
}

func TestRequestRaisesDefaultsButNotTheOperatorsLimits(t *testing.T) {
	operator, asked := priced+"limits: {tokens: 20000000, calls_per_tool: 0}", &limits{Tokens: 90_000_000, CostUsd: 100, Duration: "9h"}
	got := plan(t, operator, &spec{Limits: asked}, "").Limits
	assert.Equal(t, []any{int64(20_000_000), 100.0, "9h0m0s", int64(0)}, []any{got.Tokens, got.CostUsd, got.Duration, got.CallsPerTool})

	assert.ErrorContains(t, parse(t, operator).ResumeLimits(asked), "limits.tokens of 90000000 is over the operator's limit")
	assert.NoError(t, parse(t, priced).ResumeLimits(asked))
	assert.NoError(t, parse(t, operator).ResumeLimits(nil))
	for _, bad := range []*limits{{Tokens: -1}, {CostUsd: math.NaN()}, {Duration: "soon"}, {Duration: "-1h"}} {
		assert.Error(t, parse(t, priced).ResumeLimits(bad))
		assert.Error(t, parse(t, priced).CheckRequest(&spec{Limits: bad}, ""))
	}
}

func TestCostLimitNeedsAPrice(t *testing.T) {
	assert.Zero(t, plan(t, local, &spec{}, "").Limits.CostUsd)
	assert.EqualValues(t, 20, plan(t, priced, &spec{}, "").Limits.CostUsd)
	for _, c := range []struct {
		operator string
		spec     *spec
	}{
		{local + "limits: {cost_usd: 20}", &spec{}},
		{local + "agents: {coder: {limits: {cost_usd: 1}}}", &spec{}},
		{local, &spec{Limits: &limits{CostUsd: 1}}},
		{local, &spec{Config: "limits: {cost_usd: 20}"}},
		{priced + "  free: {base_url: 'http://localhost', model: m}\nlimits: {cost_usd: 5}", &spec{Model: "free"}},
	} {
		_, err := parse(t, c.operator).Plan(c.spec, "")
		assert.ErrorContains(t, err, "has no known price", c.operator)
	}
}

func TestGatewayChecksARequestWithoutKeys(t *testing.T) {
	withoutKeys(t)
	c := config.Default()
	assert.NoError(t, c.CheckRequest(&spec{Model: "anthropic"}, ""))
	assert.ErrorContains(t, c.CheckRequest(&spec{Pipeline: "sollo"}, ""), `did you mean "solo"?`)
	_, err := c.Plan(&spec{}, "")
	assert.ErrorContains(t, err, "no model is configured; set ANTHROPIC_API_KEY")
	assert.ErrorContains(t, parse(t, local).CheckRequest(&spec{Model: "other"}, ""), `model "other" is not configured`)
}

func TestGraphMistakesAreNamed(t *testing.T) {
	type graph = []*harnessv1.Handoff
	assert.NoError(t, config.CheckGraph(graph{{Id: "b", After: []string{"a", "old"}, Timeout: "1m", OnTimeout: "reassign:coder"}, {Id: "a"}}, []string{"old"}))
	for want, handoffs := range map[string]graph{
		"b -> c -> b is a cycle":          {{Id: "a", After: []string{"b"}}, {Id: "b", After: []string{"c"}}, {Id: "c", After: []string{"b"}}},
		`after "x", which does not exist`: {{Id: "a", After: []string{"x"}}},
		`"a" is used twice`:               {{Id: "a"}, {Id: "a"}},
		`"a.*" is not valid`:              {{Id: "a.*"}},
		`timeout is "10"`:                 {{Id: "a", Timeout: "10"}},
		`on_timeout is "reassign:"`:       {{Id: "a", OnTimeout: "reassign:"}},
		"budget must hold positive":       {{Id: "a", Budget: &limits{Steps: -1}}},
	} {
		assert.ErrorContains(t, config.CheckGraph(handoffs, nil), want)
	}
}
