package systems

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/bench/internal/workload"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/model"
	"github.com/piharness/pi-harness/internal/platform/service"
	"github.com/piharness/pi-harness/internal/tools/hostcmd"
	"github.com/piharness/pi-harness/internal/tools/mcpstdio"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/test/fleet"
)

// agent is the least loop that does the work, for a peer to make durable. It uses the product's model and MCP clients.
// Its tools run in its own process, in one shared folder, with no sandbox, policy or snapshot.
type agent struct {
	models   *model.Registry
	settings *harnessv1.ModelSettings
	mcp      *mcp.ClientSession
	// files holds the corpus.
	files, databaseURL string
}

// A durable runs one step of a workflow, or returns what it returned before.
type durable func(name string, step func(context.Context) (string, error)) (string, error)

// engines serve an agent at an address. Each runs in a process of its own.
var engines = map[string]func(a *agent, address string) error{"floor": serveFloor, "dbos": serveDBOS, "restate": serveRestate}

// ServeAgent is the main function of a peer's application.
func ServeAgent(engine, address, configText, files, databaseURL string) error {
	// The peers get the same garbage collection as the product's own processes.
	service.PaceCollector()
	cfg, err := config.Parse("harness.yaml", []byte(configText))
	if err != nil {
		return err
	}
	a := &agent{models: model.NewRegistry(cfg), files: files, databaseURL: databaseURL}
	a.settings, err = a.models.Settings("default")
	if err != nil {
		return err
	}
	command := cfg.MCP["files"].Command
	transport := mcpstdio.Transport(hostcmd.New(context.Background(), "", nil, command[0], command[1:]...))
	a.mcp, err = mcp.NewClient(&mcp.Implementation{Name: engine}, nil).Connect(context.Background(), transport, nil)
	if err != nil {
		return err
	}
	return engines[engine](a, address)
}

// spawnAgent starts ServeAgent.
func (s *System) spawnAgent(engine, databaseURL string) (*fleet.Process, error) {
	address := fleet.FreeAddress()
	return s.spawn("application", address, s.site.Self, "agent", engine, address, s.site.Config(), s.site.Files, databaseURL)
}

var tools = []*harnessv1.ToolSpec{
	{Name: "read", Parameters: workload.PathSchema},
	{Name: workload.ExternalTool, Parameters: workload.PathSchema},
	{Name: "bash", Parameters: `{"type":"object","properties":{"command":{"type":"string"}}}`},
}

// run records each reply and each result once, as plain text: the cheapest form for any engine to store.
func (a *agent) run(goal string, do durable) (string, error) {
	conversation, err := a.models.NewConversation(a.settings, "You are a coder.", tools, "")
	if err != nil {
		return "", err
	}
	conversation.Append(&harnessv1.Message{Role: harnessv1.Role_ROLE_USER, Text: goal})
	for {
		record, err := do("model", func(ctx context.Context) (string, error) {
			reply, err := conversation.Ask(ctx, nil)
			var use *harnessv1.ToolUse
			if uses := reply.GetMessage().GetToolUses(); len(uses) > 0 {
				use = uses[0]
			}
			return strings.Join([]string{use.GetId(), use.GetName(), use.GetArguments(), reply.GetMessage().GetText()}, "\n"), err
		})
		if err != nil {
			return "", err
		}
		fields := strings.SplitN(record, "\n", 4)
		use := &harnessv1.ToolUse{Id: fields[0], Name: fields[1], Arguments: fields[2]}
		if use.Id == "" {
			return "done", nil
		}
		result, err := do("tool", func(ctx context.Context) (string, error) { return a.call(ctx, use) })
		if err != nil {
			return "", err
		}
		conversation.Append(
			&harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, Text: fields[3], ToolUses: []*harnessv1.ToolUse{use}},
			&harnessv1.Message{Role: harnessv1.Role_ROLE_TOOL, Text: result, ToolUseId: use.Id},
		)
	}
}

func (a *agent) call(ctx context.Context, use *harnessv1.ToolUse) (string, error) {
	var args struct{ Path, Command string }
	if err := json.Unmarshal([]byte(use.Arguments), &args); err != nil {
		return "", err
	}
	switch use.Name {
	case "read":
		text, err := os.ReadFile(filepath.Join(a.files, args.Path))
		return string(text), err
	case "bash":
		command := exec.CommandContext(ctx, "bash", "-c", args.Command)
		command.Dir = a.files
		text, err := command.CombinedOutput()
		return string(text), err
	}
	reply, err := a.mcp.CallTool(ctx, &mcp.CallToolParams{Name: "fetch", Arguments: json.RawMessage(use.Arguments)})
	if err != nil {
		return "", err
	}
	return reply.Content[0].(*mcp.TextContent).Text, nil
}

// StartFloor starts the loop with no durability, which no system that does the same work can beat.
func StartFloor(site *Site) (*System, error) {
	s := &System{Name: "no durability", site: site}
	p, err := s.spawnAgent("floor", "")
	s.Submit = poster("http://" + p.Address)
	return s.ready(err)
}

func serveFloor(a *agent, address string) error {
	return serveGoals(address, func(goal string) (string, error) {
		return a.run(goal, func(_ string, step func(context.Context) (string, error)) (string, error) {
			return step(context.Background())
		})
	})
}

// serveGoals runs a task for each request, and answers when it is over.
func serveGoals(address string, run func(goal string) (string, error)) error {
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		goal, err := io.ReadAll(r.Body)
		if err == nil {
			_, err = run(string(goal))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

func poster(url string) func(context.Context, string) error {
	return func(ctx context.Context, goal string) error { return post(ctx, url, "application/octet-stream", goal) }
}

func post(ctx context.Context, url, contentType, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return err
}
