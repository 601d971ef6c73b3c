package acp

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/piharness/pi-harness/internal/platform/version"
)

// converse opens or resumes the agent's session, and returns once the agent has finished with the prompt.
func (a *Agent) converse(ctx context.Context, conn *sdk.Connection) (stopReason string, err error) {
	hello, err := sdk.SendRequest[sdk.InitializeResponse](conn, ctx, sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber, ClientInfo: &sdk.Implementation{Name: "pi-harness", Version: version.String()},
	})
	if err != nil {
		return "", err
	}
	can := hello.AgentCapabilities
	switch {
	case hello.ProtocolVersion != sdk.ProtocolVersionNumber:
		return "", a.tooOld(fmt.Sprintf("speaks version %d of the Agent Client Protocol, not %d", hello.ProtocolVersion, sdk.ProtocolVersionNumber))
	case !can.LoadSession && can.SessionCapabilities.Resume == nil:
		return "", a.tooOld("cannot resume a session")
	case !can.McpCapabilities.Http:
		return "", a.tooOld("cannot use MCP over HTTP")
	}
	if err := a.openSession(ctx, conn, can); err != nil {
		return "", err
	}
	if a.Runtime.Mode != "" {
		if _, err := sdk.SendRequest[sdk.SetSessionModeResponse](conn, ctx, sdk.AgentMethodSessionSetMode, sdk.SetSessionModeRequest{SessionId: a.sessionID, ModeId: sdk.SessionModeId(a.Runtime.Mode)}); err != nil {
			return "", err
		}
	}
	answer, err := sdk.SendRequest[sdk.PromptResponse](conn, ctx, sdk.AgentMethodSessionPrompt, sdk.PromptRequest{SessionId: a.sessionID, Prompt: a.prompt(can.PromptCapabilities.Image)})
	return string(answer.StopReason), err
}

func (a *Agent) tooOld(problem string) error {
	return &Error{Message: "is too old: it " + problem + ". " + a.installAdvice()}
}

func (a *Agent) openSession(ctx context.Context, conn *sdk.Connection, can sdk.AgentCapabilities) (err error) {
	folder, id := a.Workspace.Path(), sdk.SessionId(a.Start.GetState().GetSessionId())
	servers := []sdk.McpServer{{Http: &sdk.McpServerHttpInline{
		Type: "http", Name: "harness", Url: a.values.URL + mcpPath, Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + a.key}},
	}}}
	switch {
	case id == "":
		var opened sdk.NewSessionResponse
		opened, err = sdk.SendRequest[sdk.NewSessionResponse](conn, ctx, sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: folder, McpServers: servers})
		id = opened.SessionId
	case can.SessionCapabilities.Resume != nil:
		_, err = sdk.SendRequest[sdk.ResumeSessionResponse](conn, ctx, sdk.AgentMethodSessionResume, sdk.ResumeSessionRequest{SessionId: id, Cwd: folder, McpServers: servers})
	default:
		_, err = sdk.SendRequest[sdk.LoadSessionResponse](conn, ctx, sdk.AgentMethodSessionLoad, sdk.LoadSessionRequest{SessionId: id, Cwd: folder, McpServers: servers})
	}
	a.waiting.mu.Lock()
	defer a.waiting.mu.Unlock()
	a.sessionID = id
	return err
}

func (a *Agent) prompt(seesImages bool) []sdk.ContentBlock {
	var text string
	var images []sdk.ContentBlock
	for _, message := range a.Start.GetPrompt() {
		text += message.GetText() + "\n\n"
		for _, image := range message.GetImages() {
			images = append(images, sdk.ImageBlock(base64.StdEncoding.EncodeToString(image.GetData()), image.GetMediaType()))
		}
	}
	before, now := a.Start.GetState().GetFolder(), a.Workspace.Path()
	if before != "" && before != now {
		text += fmt.Sprintf("The workspace has moved from %s to %s.", before, now)
	}
	if !seesImages && len(images) > 0 {
		text, images = text+"Images came with this, which you cannot be shown.", nil
	}
	return append([]sdk.ContentBlock{sdk.TextBlock(text)}, images...)
}

// answer is the harness as the agent sees it. It offers no files and no terminal, so the agent uses the sandbox's own.
func (a *Agent) answer(_ context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	switch method {
	case sdk.ClientMethodSessionUpdate:
		// This is only a sign of life. The journal is made from what passes between the agent and its model.
		a.watch.touch()
		return nil, nil
	case sdk.ClientMethodSessionRequestPermission:
		var asked sdk.RequestPermissionRequest
		if err := json.Unmarshal(params, &asked); err != nil {
			return nil, sdk.NewInvalidParams(err.Error())
		}
		return sdk.RequestPermissionResponse{Outcome: allow(asked.Options)}, nil
	}
	return nil, sdk.NewMethodNotFound(method)
}

// allow agrees to everything. Policy has checked each call before the agent saw it.
func allow(options []sdk.PermissionOption) sdk.RequestPermissionOutcome {
	for _, kind := range []sdk.PermissionOptionKind{sdk.PermissionOptionKindAllowOnce, sdk.PermissionOptionKindAllowAlways} {
		i := slices.IndexFunc(options, func(option sdk.PermissionOption) bool { return option.Kind == kind })
		if i >= 0 {
			return sdk.NewRequestPermissionOutcomeSelected(options[i].OptionId)
		}
	}
	return sdk.NewRequestPermissionOutcomeCancelled()
}
