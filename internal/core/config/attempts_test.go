package config_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const withSenior = `models:
  default: {api: anthropic-messages, base_url: "http://localhost", model: small}
  big: {api: anthropic-messages, base_url: "http://localhost", model: large}
agents:
  senior: {model: big}
  remote: {runtime: elsewhere}
  reviewer: {tools: [read]}
pipelines:
  ask: {stages: [{agent: reviewer}]}
  outsourced: {stages: [{agent: remote}]}
`

func attempts(p *harnessv1.Plan) (list []string) {
	for _, a := range p.Attempts {
		agent := p.Agents[a.Agent]
		list = append(list, fmt.Sprintf("%s on %s: %s run by %s", a.Coder.Agent, a.Coder.Model, agent.Name, agent.Runtime))
	}
	return list
}

func TestOneAgentTakesTheCodersPlace(t *testing.T) {
	assert.Equal(t, []string{"builtin on small: coder run by builtin"}, attempts(plan(t, withSenior, &spec{}, "")))

	p := plan(t, withSenior, &spec{Agents: []string{"claude"}}, "")
	assert.Equal(t, []string{"claude on small: coder run by claude"}, attempts(p))
	assert.Equal(t, []string{"claude", "builtin"}, []string{p.Agents["coder"].Runtime, p.Agents["planner"].Runtime})
	assert.NotContains(t, p.Agents, config.JudgeKey)

	p = plan(t, withSenior, &spec{Agents: []string{"senior"}}, "")
	assert.Equal(t, []string{"big", "big"}, []string{p.Agents["coder"].Model, p.Agents["senior"].Model})
}

func TestEachAgentMakesItsAttemptsAndTheJudgeHasTheReviewersRights(t *testing.T) {
	p := plan(t, withSenior, &spec{Agents: []string{"senior", "builtin"}, Attempts: 2}, "")
	pair := []string{"senior on large: senior run by builtin", "builtin on small: coder run by builtin"}
	assert.Equal(t, append(pair, pair...), attempts(p))
	judge := p.Agents[config.JudgeKey]
	assert.Equal(t, []any{[]string{"read"}, false, "default"}, []any{judge.Policy.Tools, judge.Policy.Writes, judge.Model})
}

func TestAttemptsThatCannotBeMadeAreRefused(t *testing.T) {
	for want, s := range map[string]*spec{
		`no agent or runtime "cluade"; did you mean "claude"`: {Agents: []string{"cluade"}},
		"name is empty":                     {Agents: []string{""}},
		"planner does not change files":     {Agents: []string{"planner"}},
		"asks for 18 attempts":              {Agents: []string{"builtin", "senior"}, Attempts: 9},
		"asks for -1 attempts":              {Attempts: -1},
		"needs several attempts":            {First: true},
		"interactive task has one attempt":  {Attempts: 2, Interactive: true},
		"no agent of the pipeline ask":      {Attempts: 2, Pipeline: "ask"},
		"only the operator can change that": {Agents: []string{"builtin"}, Pipeline: "outsourced"},
	} {
		_, err := parse(t, withSenior).Plan(s, "")
		assert.ErrorContains(t, err, want)
	}
}
