package acp

import (
	"context"
	"errors"

	sdk "github.com/coder/acp-go-sdk"
)

// unsupported refuses the methods of capabilities that the harness does not announce.
type unsupported struct{}

func refuse[Response any]() (none Response, err error) { return none, errors.ErrUnsupported }

func (unsupported) CompleteElicitation(context.Context, sdk.CompleteElicitationNotification) error {
	return errors.ErrUnsupported
}

func (unsupported) CreateElicitation(context.Context, sdk.CreateElicitationRequest) (sdk.CreateElicitationResponse, error) {
	return refuse[sdk.CreateElicitationResponse]()
}

func (unsupported) ReadTextFile(context.Context, sdk.ReadTextFileRequest) (sdk.ReadTextFileResponse, error) {
	return refuse[sdk.ReadTextFileResponse]()
}

func (unsupported) WriteTextFile(context.Context, sdk.WriteTextFileRequest) (sdk.WriteTextFileResponse, error) {
	return refuse[sdk.WriteTextFileResponse]()
}

func (unsupported) CreateTerminal(context.Context, sdk.CreateTerminalRequest) (sdk.CreateTerminalResponse, error) {
	return refuse[sdk.CreateTerminalResponse]()
}

func (unsupported) KillTerminal(context.Context, sdk.KillTerminalRequest) (sdk.KillTerminalResponse, error) {
	return refuse[sdk.KillTerminalResponse]()
}

func (unsupported) TerminalOutput(context.Context, sdk.TerminalOutputRequest) (sdk.TerminalOutputResponse, error) {
	return refuse[sdk.TerminalOutputResponse]()
}

func (unsupported) ReleaseTerminal(context.Context, sdk.ReleaseTerminalRequest) (sdk.ReleaseTerminalResponse, error) {
	return refuse[sdk.ReleaseTerminalResponse]()
}

func (unsupported) WaitForTerminalExit(context.Context, sdk.WaitForTerminalExitRequest) (sdk.WaitForTerminalExitResponse, error) {
	return refuse[sdk.WaitForTerminalExitResponse]()
}
