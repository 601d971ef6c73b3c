// Package upgrade checks that a data folder which the last release wrote opens whole, and that its tasks go on.
//
// testdata has that folder's database, with a task caught at each point of cases_test.go. The model was scripted.
// To record it again, run this with the folder that holds the release's pi-harness:
//
//	go test ./test/upgrade -run TestRecord -released FOLDER
package upgrade

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/piharness/pi-harness/internal/platform/postgres"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

var released = flag.String("released", "", "record testdata with the pi-harness in this folder")

const dumpPath, tasksPath = "testdata/released.sql.gz", "testdata/released.json"

// pipelinesPath has the pipelines' own events, which the pipeline package replays.
const pipelinesPath = "testdata/pipelines.binpb.gz"

// recorded is what the released server said of a task.
type recorded struct {
	ID     string `json:"id"`
	Events int    `json:"events"`
	Digest string `json:"digest"`
}

// dueNow makes what was due soon after the recording due now, whatever this machine's clock says.
const dueNow = `
	UPDATE public.streams SET wake_at = now() WHERE wake_at > now();
	UPDATE public.streams SET queued_at = now() WHERE queued_at > now();
	UPDATE public.offers SET free_at = now() WHERE free_at > now();`

func TestTheLastReleasesDataFolderOpensWholeAndItsTasksGoOn(t *testing.T) {
	bin, err := fleet.Build("test")
	require.NoError(t, err)
	text, err := os.ReadFile(tasksPath)
	require.NoError(t, err)
	var tasks map[string]recorded
	require.NoError(t, json.Unmarshal(text, &tasks))
	require.Len(t, tasks, len(cases))
	dir := t.TempDir()
	loadDump(t, filepath.Join(dir, "home"))

	f := serve(t, bin, dir, false)
	inEachCase(t, f, func(s *site, c taskCase) {
		task := tasks[c.name]
		events := s.events(task.ID)
		s.GreaterOrEqual(len(events), task.Events)
		s.Equal(task.Digest, s.digest(events[:task.Events]), "the journal reads differently")
		if c.finish != nil {
			c.finish(s, task.ID)
		}
		if !c.spec.GetInteractive() {
			s.expectFiles(task.ID, c.files)
		}
	})
	require.NotContains(t, f.Logs(), `"panic"`)
}

// inEachCase runs all at once, since they mostly wait.
func inEachCase(t *testing.T, f *fleet.Fleet, test func(*site, taskCase)) {
	var running sync.WaitGroup
	for _, c := range cases {
		running.Go(func() { t.Run(c.name, func(t *testing.T) { test(use(t, f), c) }) })
	}
	running.Wait()
}

func loadDump(t *testing.T, home string) {
	compressed, err := os.ReadFile(dumpPath)
	require.NoError(t, err)
	dump, err := gzip.NewReader(bytes.NewReader(compressed))
	require.NoError(t, err)
	database, err := postgres.Start(t.Context(), filepath.Join(home, "postgres"))
	require.NoError(t, err)
	defer func() { require.NoError(t, database.Stop()) }()
	runClient(t, io.MultiReader(dump, strings.NewReader(dueNow)), "psql", "--no-psqlrc", "--single-transaction", "--set", "ON_ERROR_STOP=1", "--file", "-", database.URL)
}

func runClient(t *testing.T, input io.Reader, program string, args ...string) []byte {
	dir, _ := postgres.Installed(t.Context())
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, program), args...)
	cmd.Stdin, cmd.Stderr = input, t.Output()
	output, err := cmd.Output()
	require.NoError(t, err, program)
	return output
}

func TestRecord(t *testing.T) {
	if *released == "" {
		t.Skip("this only runs with -released")
	}
	dir := t.TempDir()
	f := serve(t, *released, dir, true)
	// A server that is asked to stop would wait for the external call that is held.
	t.Cleanup(f.Processes[0].Kill)
	s, ids := use(t, f), map[string]string{}
	for _, c := range cases {
		if c.spec == nil {
			ids[c.name] = s.forks[c.name]
			continue
		}
		spec := proto.CloneOf(c.spec)
		spec.Goal = "[case " + c.name + "]\n" + spec.GetGoal()
		task, err := s.Client.Submit(s.ctx, spec)
		s.NoError(err)
		ids[c.name] = task.GetId()
		if c.prepare != nil {
			c.prepare(s, task.GetId())
		}
	}
	// A task may pass through its state on the way to where it is held, so it has to be found there twice.
	for _, pause := range []time.Duration{0, 20 * time.Second} {
		time.Sleep(pause)
		inEachCase(t, f, func(s *site, c taskCase) { s.await(ids[c.name], c.caught) })
		s.False(t.Failed())
	}

	tasks := map[string]recorded{}
	var pipelines harnessv1.ListEventsResponse
	for _, c := range cases {
		events := s.events(ids[c.name])
		tasks[c.name] = recorded{ids[c.name], len(events), s.digest(events)}
		for _, event := range events {
			s.NotContains(event.String(), dir, "the recording names a folder of this machine")
			if event.GetSession() == "" {
				event.TaskId = c.name
				pipelines.Events = append(pipelines.Events, event)
			}
		}
	}
	encoded, err := proto.Marshal(&pipelines)
	s.NoError(err)
	s.writeCompressed(pipelinesPath, encoded)
	address, err := os.ReadFile(filepath.Join(dir, "home/postgres/url"))
	s.NoError(err)
	// A dump of a running server holds what a kill -9 would leave.
	dump := runClient(t, nil, "pg_dump", "--no-owner", "--no-acl", "--inserts", strings.TrimSpace(string(address)))
	s.writeCompressed(dumpPath, regexp.MustCompile(`(?m)^(--.*|\\.*)?\n`).ReplaceAll(dump, nil))
	text, err := json.MarshalIndent(tasks, "", "  ")
	s.NoError(err)
	s.NoError(os.WriteFile(tasksPath, append(text, '\n'), 0o644))
}

func (s *site) writeCompressed(path string, content []byte) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(content)
	s.NoError(err)
	s.NoError(writer.Close())
	s.NoError(os.WriteFile(path, compressed.Bytes(), 0o644))
}
