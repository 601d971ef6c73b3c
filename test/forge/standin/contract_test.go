package standin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheContractCatchesMistakes(t *testing.T) {
	t.Parallel()
	status, err := describe("POST REPO/statuses/{sha}")
	require.NoError(t, err)
	request := func(query string, body object) *http.Request {
		r := httptest.NewRequest(http.MethodPost, "/"+query, strings.NewReader(string(encode(body))))
		r.Header.Set("Content-Type", "application/json")
		for _, name := range []string{"owner", "repo", "sha"} {
			r.SetPathValue(name, "x")
		}
		return r
	}
	good := object{"state": "success"}
	require.NoError(t, status.checkRequest(request("", good), good))
	require.ErrorContains(t, status.checkRequest(request("?force=1", good), good), "not described")
	for _, bad := range []object{{}, {"state": "failed"}, {"state": "success", "name": "x"}} {
		require.Error(t, status.checkRequest(request("", bad), bad), bad)
	}

	reply := func(code int, body object) error {
		_, err := status.finishReply(request("", good), code, http.Header{"Content-Type": {"application/json"}}, body)
		return err
	}
	require.NoError(t, reply(http.StatusCreated, object{"id": 1}))
	require.Error(t, reply(http.StatusOK, object{"id": 1}))
	require.Error(t, reply(http.StatusCreated, object{"id": "1"}))
	require.Error(t, reply(http.StatusCreated, object{"invented": 1}))

	_, err = checkQuery(`{ viewer { invented } }`, nil)
	require.ErrorContains(t, err, "invented")
}
