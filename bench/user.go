package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/segmentio/encoding/json"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/test/fleet"
)

// A probe uses one feature through one interface, and returns the answer or its last part.
type probe func(context.Context) (string, error)

// inTurn gives the answer of the last probe.
func inTurn(probes ...probe) probe {
	return func(ctx context.Context) (answer string, err error) {
		for i := 0; i < len(probes) && err == nil; i++ {
			answer, err = probes[i](ctx)
		}
		return answer, err
	}
}

// user reaches a local server through each interface. Only the CLI starts a process for each use.
type user struct {
	*home
	server      fleet.LocalServer
	client      *piharness.Client
	editor      *mcp.ClientSession
	expressions io.Writer
	values      *bufio.Reader
	stops       []func() error
}

// pythonLoop prints the value of each line that it reads.
const pythonLoop = `
import sys
from pi_harness import Client, api
client = Client()
print("ready", flush=True)
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
`

// connect starts the server. Call close even if it fails.
func (h *home) connect(ctx context.Context) (*user, error) {
	u := &user{home: h}
	_, err := u.cli("", "list")(ctx)
	if err != nil {
		return u, err
	}
	u.server, err = fleet.ReadLocalServer(h.dir)
	if err != nil {
		return u, err
	}
	u.client, err = piharness.Dial(u.server.Address, u.server.Token)
	if err != nil {
		return u, err
	}
	u.stops = append(u.stops, u.client.Close)
	u.editor, err = mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.CommandTransport{Command: u.command(ctx, "mcp")}, nil)
	if err != nil {
		return u, err
	}
	u.stops = append(u.stops, u.editor.Close)
	return u, u.startPython(ctx)
}

func (u *user) startPython(ctx context.Context) error {
	root, err := fleet.Root()
	if err != nil {
		return err
	}
	python := exec.CommandContext(ctx, filepath.Join(root, ".tools/python/bin/python"), "-c", pythonLoop)
	python.Dir, python.Stderr = filepath.Join(root, "clients/python"), os.Stderr
	python.Env = append(slices.Clone(u.env), "PI_HARNESS_SERVER="+u.server.Address, "PI_HARNESS_TOKEN="+u.server.Token)
	in, err := python.StdinPipe()
	if err != nil {
		return err
	}
	out, err := python.StdoutPipe()
	if err != nil {
		return err
	}
	if err := python.Start(); err != nil {
		return fmt.Errorf("%w: run `scripts/need-clients python`", err)
	}
	u.expressions, u.values, u.stops = in, bufio.NewReader(out), append(u.stops, in.Close, python.Wait)
	_, err = u.values.ReadString('\n')
	return err
}

func (u *user) close() {
	for _, stop := range u.stops {
		_ = stop() // The timings are in.
	}
}

func (u *user) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, filepath.Join(u.Bin, "pi-harness"), args...)
	command.Env = u.env
	return command
}

func (u *user) cli(dir string, args ...string) probe {
	return func(ctx context.Context) (string, error) {
		command := u.command(ctx, args...)
		command.Dir = dir
		output, err := command.CombinedOutput()
		if !delivered(err) {
			return "", fmt.Errorf("%w\n%s", err, output)
		}
		return string(output), nil
	}
}

// await gives the state in which a task ends.
func (u *user) await(id string) probe {
	return func(ctx context.Context) (string, error) {
		task, err := u.client.Wait(ctx, id)
		return task.GetState().String(), err
	}
}

// send is a POST if there is a JSON body, and otherwise a GET.
func (u *user) send(ctx context.Context, path, accept, content string) ([]byte, error) {
	method := http.MethodGet
	if content != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+u.server.Address+path, strings.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + u.server.Token}, "Accept": {accept}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

func (u *user) rest(path string) probe   { return u.accepting(path, "application/json") }
func (u *user) stream(path string) probe { return u.accepting(path, "text/event-stream") }

func (u *user) accepting(path, accept string) probe {
	return func(ctx context.Context) (string, error) {
		body, err := u.send(ctx, path, accept, "")
		return string(body), err
	}
}

// post makes a call that answers with a task, and gives that task as it ends.
func (u *user) post(path, content string) probe {
	return func(ctx context.Context) (string, error) {
		body, err := u.send(ctx, path, "application/json", content)
		var task struct{ ID string }
		if err == nil {
			err = json.Unmarshal(body, &task)
		}
		if err != nil {
			return "", err
		}
		return u.rest("/v1/tasks/" + task.ID + "/wait")(ctx)
	}
}

// pages reads a list to its end, passing each page's cursor as that parameter.
func (u *user) pages(path, parameter string) probe {
	return func(ctx context.Context) (string, error) {
		for query := ""; ; {
			body, err := u.send(ctx, path+query, "application/json", "")
			if err != nil {
				return "", err
			}
			var page struct {
				More  bool
				Seq   string `json:"next_after_seq"`
				Token string `json:"next_page_token"`
			}
			if err := json.Unmarshal(body, &page); err != nil || !page.More && page.Token == "" {
				return string(body), err
			}
			query = parameter + "=" + url.QueryEscape(cmp.Or(page.Token, page.Seq))
		}
	}
}

func (u *user) python(format string, args ...any) probe {
	return func(context.Context) (string, error) {
		if _, err := fmt.Fprintf(u.expressions, format+"\n", args...); err != nil {
			return "", err
		}
		return u.values.ReadString('\n')
	}
}

// mcp calls a tool with arguments that are names and values in turn.
func (u *user) mcp(tool string, arguments ...string) probe {
	named := map[string]string{}
	for pair := range slices.Chunk(arguments, 2) {
		named[pair[0]] = pair[1]
	}
	return func(ctx context.Context) (string, error) {
		result, err := u.editor.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: named})
		if err != nil {
			return "", err
		}
		var text strings.Builder
		for _, content := range result.Content {
			text.WriteString(content.(*mcp.TextContent).Text)
		}
		if result.IsError {
			return "", fmt.Errorf("%s: %s", tool, &text)
		}
		return text.String(), nil
	}
}
