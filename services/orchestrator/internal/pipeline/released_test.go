package pipeline

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The first release's events carry no routing, so what they mean depends on route. test/upgrade records these journals.
func TestReleasedJournalsReplayAsTheyDid(t *testing.T) {
	file, err := os.Open("../../../../test/upgrade/testdata/pipelines.binpb.gz")
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	encoded, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	var recorded harnessv1.ListEventsResponse
	require.NoError(t, proto.Unmarshal(encoded, &recorded))

	var p *Pipeline
	var text strings.Builder
	for _, event := range recorded.GetEvents() {
		if event.GetTaskSubmit() != nil {
			p = New(event.GetTaskId())
			fmt.Fprintf(&text, "\n%s:", event.GetTaskId())
		}
		routing := p.route(event)
		for _, t := range routing.GetTransitions() {
			fmt.Fprintf(&text, " %s(%s)", strings.TrimPrefix(t.GetKind().String(), "TRANSITION_KIND_"), strings.Join(append([]string{t.GetHandoffId()}, t.GetMerge()...), "<"))
		}
		if routing.GetUnread() || routing.GetCountsRound() || routing.GetRenewsBudgets() {
			text.WriteString(" " + event.GetType())
		}
		p.Apply(event)
	}
	datadriven.RunTest(t, "testdata/released.txt", func(*testing.T, *datadriven.TestData) string { return text.String()[1:] })
}
