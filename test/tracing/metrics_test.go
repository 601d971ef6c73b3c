package tracing

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

// metrics is what every process exports.
func (s site) metrics() string {
	var all strings.Builder
	for _, p := range s.Processes {
		request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, "http://"+p.Metrics+"/metrics", nil)
		require.NoError(s, err)
		request.Header.Set("Authorization", "Bearer "+s.Token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(s, err)
		_, err = io.Copy(&all, response.Body)
		require.NoError(s, err)
		require.NoError(s, response.Body.Close())
	}
	return all.String()
}

func monitoringQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile("../../deploy/monitoring/dashboard.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	var rules struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	text, err = os.ReadFile("../../deploy/monitoring/alerts.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &rules))
	require.NotEmpty(t, queries)
	for _, rule := range rules.Groups[0].Rules {
		queries = append(queries, rule.Expr)
	}
	return queries
}

func TestTheDashboardAndRulesNameOnlyMetricsThatAreExported(t *testing.T) {
	t.Parallel()
	retried := false
	model := startModel(t, func(r *scripted.Request) scripted.Reply {
		if !retried {
			retried = true
			return scripted.HTTPError(503, "overloaded")
		}
		return scripted.Steps(scripted.Bash("forbidden").And("made-up-tool", "{}").And("ls", "{}"), scripted.HTTPError(401, "no"))(r)
	})
	s := start(t, fleet.Options{Config: model.Config(scripted.Chat) + `policy: {rules: [{when: 'command == "forbidden"', action: deny, reason: "no"}]}`})
	id := s.submit(&harnessv1.TaskSpec{Goal: "Meet some trouble.", Pipeline: "solo"})
	s.finish(id, failed)
	exported := s.metrics()
	require.NotContains(t, exported, id)
	require.NotContains(t, exported, "made-up-tool")

	selector := regexp.MustCompile(`(pi_harness_\w+)(?:\{(\w+="\w+")\})?`)
	grouping := regexp.MustCompile(`by \((?:le, )?(\w+)\)`)
	for _, query := range monitoringQueries(t) {
		selectors := selector.FindAllStringSubmatch(query, -1)
		require.NotEmpty(t, selectors, query)
		for _, named := range selectors {
			requireSeries := func(label string) {
				require.True(t, regexp.MustCompile(`(?m)^`+named[1]+`\b.*`+label).MatchString(exported), "no %s %s for %s", named[1], label, query)
			}
			requireSeries(named[2])
			if by := grouping.FindStringSubmatch(query); by != nil && by[1] != "instance" {
				requireSeries(by[1] + "=")
			}
		}
	}

	manual, err := os.ReadFile("../../docs/observability.md")
	require.NoError(t, err)
	for _, family := range regexp.MustCompile(`# TYPE pi_harness_(\w+)`).FindAllStringSubmatch(exported, -1) {
		require.True(t, strings.Contains(string(manual), "`"+family[1]+"`"), "docs/observability.md lacks %s", family[1])
	}
}
