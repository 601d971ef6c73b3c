// Package acp runs another maker's coding agent in a workspace's sandbox, through the Agent Client Protocol.
//
// The agent reaches its model and the harness's tools on the sandbox's loopback. Each such request comes out of
// Agent.Requests, and waits for its answer. The package holds no key and makes no decision.
package acp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"
	sdk "github.com/coder/acp-go-sdk"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/tool"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

const (
	// startPatience bounds the silence before the first model request, when no command can explain it.
	startPatience = 2 * time.Minute
	// exitPatience is how long an agent that has finished gets to write its state and exit.
	exitPatience = 2 * time.Second
	// notFound and notExecutable are the shell's exit codes.
	notFound, notExecutable = 127, 126
)

// Options say what to run, and where.
type Options struct {
	Runtime   config.Runtime
	Start     *executorv1.StartAgent
	Workspace *workspace.Workspace
	Store     snapshot.Store
	// Silence is how long the agent may do nothing that we can see.
	Silence time.Duration
	Masker  tool.Masker
}

// Error says why an agent did not finish its prompt, with the end of its output.
type Error struct {
	Message string
	// Retry is true if another start may fare better.
	Retry bool
}

func (e *Error) Error() string { return e.Message }

// Agent is one run of an agent, on one prompt.
type Agent struct {
	Options
	*workspace.AgentHost
	// Requests brings the agent's requests, and at last its stop reason, after which its processes are gone.
	Requests chan *executorv1.RunAgentResponse
	// Failed brings an *Error, or a failure of the sandbox.
	Failed chan error

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	key     string
	values  config.RuntimeValues
	state   *state
	stderr  tool.Tail
	watch   watchdog
	waiting waiting
	// oneTool lets one call of the harness's tools run at a time, since each starts from the files that the last left.
	oneTool sync.Mutex
	// sessionID is set before the agent is prompted.
	sessionID sdk.SessionId
}

// Start restores the agent's state and starts it. The caller must Stop it.
func Start(ctx context.Context, opts Options) (*Agent, error) {
	host, err := opts.Workspace.HostAgent(ctx, opts.Runtime.State)
	if err != nil {
		return nil, err
	}
	a := &Agent{Options: opts, AgentHost: host, Requests: make(chan *executorv1.RunAgentResponse), Failed: make(chan error, 1), key: "pi-harness-" + rand.Text()}
	model := opts.Start.GetModel()
	a.values = config.RuntimeValues{
		URL: "http://" + host.Listener.Addr().String(), Key: a.key, Model: model.GetModel(), API: model.GetApi(),
		ContextWindow: model.GetContextWindow(), MaxOutputTokens: model.GetMaxOutputTokens(),
	}
	if !slices.Contains(opts.Runtime.APIs, a.values.API) {
		a.values.API = opts.Runtime.APIs[0]
	}
	env, err := a.setUp(ctx)
	if err != nil {
		host.Close()
		return nil, err
	}
	a.ctx, a.stop = context.WithCancel(ctx)
	server := &http.Server{Handler: a.handler(), ReadHeaderTimeout: time.Minute}
	a.running.Go(func() { _ = server.Serve(host.Listener) })
	a.running.Go(func() {
		<-a.ctx.Done()
		_ = server.Close()
	})
	a.running.Go(func() {
		reason, err := a.run(env)
		if err != nil {
			a.Failed <- err
			return
		}
		a.emit(&executorv1.RunAgentResponse{Output: &executorv1.RunAgentResponse_StopReason{StopReason: tool.Clean(reason)}})
	})
	return a, nil
}

// Stop returns once the agent's processes are gone.
func (a *Agent) Stop() {
	a.stop()
	a.running.Wait()
	a.Close()
}

func (a *Agent) emit(output *executorv1.RunAgentResponse) {
	select {
	case a.Requests <- output:
	case <-a.ctx.Done():
	}
}

// setUp writes the agent's files, and returns its variables.
func (a *Agent) setUp(ctx context.Context) (env map[string]string, err error) {
	env, envErr := a.fillAll(a.Runtime.Env)
	settings, settingsErr := a.fillAll(a.Runtime.Files)
	a.state, err = restoreState(ctx, a.Store, a.Start.GetState().GetSnapshot(), a.AgentHost)
	return env, errors.Join(envErr, settingsErr, err, a.WriteSettings(settings))
}

func (a *Agent) fillAll(templates map[string]string) (filled map[string]string, err error) {
	filled = map[string]string{}
	for name, text := range templates {
		filled[name], err = a.values.Fill(text)
		if err != nil {
			return nil, err
		}
	}
	return filled, nil
}

// run returns the agent's stop reason, once its processes are gone.
func (a *Agent) run(env map[string]string) (string, error) {
	ctx, kill := context.WithCancelCause(a.ctx)
	defer kill(nil)
	stdin, toAgent := io.Pipe()
	fromAgent, stdout := io.Pipe()
	var exit sandbox.Result
	var sandboxErr error
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		exit, sandboxErr = a.Run(ctx, workspace.Command{
			Script: "exec " + shellescape.QuoteCommand(a.Runtime.Command), Env: env,
			// Whatever is not the protocol is worth showing too, as when a program prints its usage.
			Stdin: stdin, Output: io.MultiWriter(&notJSON{to: &a.stderr}, stdout), Stderr: &a.stderr,
		})
		_, _ = stdout.Close(), stdin.Close()
	}()
	a.watch.start(min(startPatience, a.Silence), func(silence time.Duration) { kill(silentFor(silence)) })
	defer a.watch.end()

	conn := sdk.NewConnection(a.answer, toAgent, fromAgent)
	conn.SetLogger(slog.New(slog.DiscardHandler))
	reason, err := a.converse(ctx, conn)

	_, _ = toAgent.Close(), fromAgent.Close()
	if err == nil && a.Runtime.SavedAtEnd {
		kill(nil)
	}
	exitedItself := true
	select {
	case <-exited:
	case <-time.After(exitPatience):
		exitedItself = false
		kill(nil)
		<-exited
	}
	silence, silent := errors.AsType[silentFor](context.Cause(ctx))
	refusal, refused := errors.AsType[*Error](err)
	var reported *sdk.RequestError
	switch {
	case err == nil:
		return reason, nil
	case silent:
		return "", a.fail(false, "did nothing for %s", time.Duration(silence))
	case exitedItself && sandboxErr != nil:
		return "", sandboxErr
	case refused:
		return "", a.fail(refusal.Retry, "%s", refusal.Message)
	case exit.ExitCode == notFound || exit.ExitCode == notExecutable:
		return "", a.fail(false, "cannot be started: `%s` is not on the sandbox's PATH, or needs a program that is not. %s", a.Runtime.Command[0], a.installAdvice())
	case errors.As(err, &reported) && exit.Note == "":
		// An adapter reports its own agent's death as an error, so this may be a crash too.
		return "", a.fail(true, "failed (exit code %d): %s %s", exit.ExitCode, reported.Message, reported.Data)
	}
	return "", a.fail(true, "ended before it had finished. %s", strings.TrimSpace(fmt.Sprintf("Its exit code was %d. %s", exit.ExitCode, exit.Note)))
}

func (a *Agent) installAdvice() string {
	if a.Runtime.Install == "" {
		return "Install its newest version."
	}
	return "Install its newest version with `" + a.Runtime.Install + "`."
}

func (a *Agent) fail(retry bool, format string, args ...any) error {
	const mostBytes, mostLines = 2000, 20
	message := fmt.Sprintf("The %s agent ", a.Start.GetRuntime()) + tool.Head(fmt.Sprintf(format, args...), mostBytes)
	text, _ := a.stderr.Text(a.Masker)
	text, _ = tool.End(strings.TrimSpace(text), mostBytes, mostLines)
	if text != "" {
		message += "\nThe end of its output:\n" + text
	}
	return &Error{Message: message, Retry: retry}
}

// notJSON passes on what comes before the first message of the protocol.
type notJSON struct {
	to       io.Writer
	protocol bool
}

func (w *notJSON) Write(p []byte) (int, error) {
	w.protocol = w.protocol || p[0] == '{'
	if w.protocol {
		return len(p), nil
	}
	return w.to.Write(p)
}
