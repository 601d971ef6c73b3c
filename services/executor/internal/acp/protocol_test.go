package acp

import (
	"encoding/json"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/require"
)

func TestPermissionIsGivenOnceRatherThanAlways(t *testing.T) {
	const reject, always = `{"optionId": "no", "kind": "reject_once"}`, `{"optionId": "always", "kind": "allow_always"}`
	for options, want := range map[string]string{
		reject + "," + always + `, {"optionId": "once", "kind": "allow_once"}`: `{"outcome": "selected", "optionId": "once"}`,
		reject + "," + always: `{"outcome": "selected", "optionId": "always"}`,
		reject:                `{"outcome": "cancelled"}`,
	} {
		answer, refusal := new(Agent).answer(t.Context(), sdk.ClientMethodSessionRequestPermission, []byte(`{"options": [`+options+`]}`))
		require.Nil(t, refusal)
		got, err := json.Marshal(answer)
		require.NoError(t, err)
		require.JSONEq(t, `{"outcome": `+want+`}`, string(got))
	}
}

func TestAnAgentGetsNoFilesOfTheHost(t *testing.T) {
	_, refusal := new(Agent).answer(t.Context(), sdk.ClientMethodFsReadTextFile, []byte(`{"path": "/notes.txt"}`))
	require.Equal(t, sdk.NewMethodNotFound(sdk.ClientMethodFsReadTextFile), refusal)
}
