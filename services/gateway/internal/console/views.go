package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/core/insight"
	"github.com/piharness/pi-harness/internal/core/shorten"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
	"github.com/piharness/pi-harness/services/gateway/internal/rest"
)

const (
	// lineBytes is more than a row of a list can show.
	lineBytes = 160
	topRows   = 12
)

// progress is what a task's page needs to bring itself up to date. types.d.ts mirrors it.
type progress struct {
	Task json.RawMessage `json:"task"`
	Now  time.Time       `json:"now"`
	// Seq is the `after` of the next request. Steps has only those that changed after this request's.
	Seq       int64              `json:"seq"`
	Steps     []stepRow          `json:"steps"`
	Sessions  []sessionRow       `json:"sessions"`
	Checks    []*insight.Check   `json:"checks"`
	Spans     []span             `json:"spans"`
	Messages  []*insight.Message `json:"messages"`
	Trees     []insight.Tree     `json:"trees"`
	Commands  []string           `json:"commands"`
	Stopping  string             `json:"stopping"`
	Inherited *harnessv1.Usage   `json:"inherited,omitempty"`
}

type stepRow struct {
	Index     int              `json:"index"`
	Seq       int64            `json:"seq"`
	Session   string           `json:"session"`
	Number    int32            `json:"step"`
	Intent    string           `json:"intent"`
	Words     string           `json:"words,omitempty"`
	Setback   string           `json:"setback,omitempty"`
	Troubled  bool             `json:"troubled,omitempty"`
	Replied   bool             `json:"replied,omitempty"`
	Inherited bool             `json:"inherited,omitempty"`
	Millis    float64          `json:"ms"`
	Usage     *harnessv1.Usage `json:"usage,omitempty"`
	Calls     []callRow        `json:"calls,omitempty"`
	Spans     []span           `json:"spans,omitempty"`
}

type callRow struct {
	Tool    string  `json:"tool"`
	Subject string  `json:"subject"`
	Outcome string  `json:"outcome"`
	Millis  float64 `json:"ms"`
}

type sessionRow struct {
	Name    string           `json:"name"`
	Agent   string           `json:"agent"`
	Parent  string           `json:"parent"`
	Spec    string           `json:"spec"`
	Outcome string           `json:"outcome"`
	Usage   *harnessv1.Usage `json:"usage"`
}

// span is an insight.Interval, in a browser's units.
type span struct {
	Lane     string           `json:"lane"`
	Activity insight.Activity `json:"activity"`
	Label    string           `json:"label"`
	Start    float64          `json:"start"`
	Millis   float64          `json:"ms"`
}

func progressOf(task *harnessv1.Task, trace *insight.Trace, r *http.Request) (any, error) {
	encoded, err := rest.Marshal(task)
	now := time.Now()
	p := progress{
		Task: encoded, Now: now, Seq: trace.Seq, Checks: trace.Checks, Messages: trace.Messages, Trees: trace.Trees(),
		Commands: trace.Commands, Stopping: trace.Stopping, Inherited: trace.Inherited,
	}
	if task.GetEndTime() != nil {
		now = trace.End
	}
	p.Spans = spansOf(trace.ChecksAndWaits(now))
	for _, step := range changedSteps(trace, r) {
		p.Steps = append(p.Steps, rowOf(step))
	}
	for _, s := range trace.Sessions {
		p.Sessions = append(p.Sessions, sessionRow{s.Name, s.Agent, s.Parent, line(s.Spec), s.Outcome, s.Usage})
	}
	return p, err
}

func changedSteps(trace *insight.Trace, r *http.Request) []*insight.Step {
	after, _ := strconv.ParseInt(r.FormValue("after"), 10, 64) // Without one, all have changed.
	return trace.ChangedAfter(after)
}

func rowOf(step *insight.Step) stepRow {
	row := stepRow{
		Index: step.Index, Seq: step.Seq, Session: step.Session, Number: step.Number, Intent: line(step.Intent()), Words: line(step.Words),
		Setback: line(cmp.Or(step.Setbacks...)), Troubled: step.Troubled(), Replied: !step.Replied.IsZero(), Inherited: step.Inherited,
		Millis: millis(step.End.Sub(step.Start)), Usage: step.Usage, Spans: spansOf(step.Intervals),
	}
	for _, call := range step.Calls {
		row.Calls = append(row.Calls, callRow{line(call.Tool), line(insight.Subject(call.Arguments)), call.Outcome, millis(call.Duration)})
	}
	return row
}

func spansOf(intervals []insight.Interval) []span {
	spans := make([]span, len(intervals))
	for i, one := range intervals {
		spans[i] = span{one.Lane, one.Activity, line(one.Label), float64(one.Start.UnixMicro()) / 1000, millis(one.Duration)}
	}
	return spans
}

// matchesOf searches the whole text of the steps that have changed, which a page does not hold.
func matchesOf(_ *harnessv1.Task, trace *insight.Trace, r *http.Request) (any, error) {
	text, indexes := strings.ToLower(r.FormValue("text")), []int{}
	for _, step := range changedSteps(trace, r) {
		if step.Mentions(text) {
			indexes = append(indexes, step.Index)
		}
	}
	return map[string]any{"seq": trace.Seq, "indexes": indexes}, nil
}

func stepOf(_ *harnessv1.Task, trace *insight.Trace, r *http.Request) (any, error) {
	session := trace.Session(r.FormValue("session"))
	number, err := strconv.ParseInt(r.PathValue("step"), 10, 32)
	if session == nil || err != nil || session.Step(int32(number)) == nil {
		return nil, refuse.NotFound.Errorf("the task has no such step")
	}
	return struct {
		*insight.Step
		Model     string            `json:"model"`
		LockFiles map[string]string `json:"lock_files,omitempty"`
	}{session.Step(int32(number)), session.Model, session.LockFiles}, nil
}

func wasteOf(_ *harnessv1.Task, trace *insight.Trace, _ *http.Request) (any, error) {
	rows, all := []map[string]any{}, trace.Waste()
	for _, waste := range all[:min(topRows, len(all))] {
		rows = append(rows, map[string]any{
			"kind": waste.Kind, "session": waste.Session, "step": waste.Steps[0], "subject": line(waste.Subject), "times": len(waste.Steps), "bytes": waste.Bytes,
		})
	}
	return rows, nil
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func line(text string) string { return shorten.Bytes(text, lineBytes) }
