package gitlab

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// Webhook takes either of GitLab's secrets: a secret token, which is sent as it is, or a signing token.
func (g *gitlab) Webhook(header http.Header, body []byte, secret string) (forge.Hint, error) {
	if !hmac.Equal([]byte(header.Get("X-Gitlab-Token")), []byte(secret)) && !isSigned(header, body, secret) {
		return forge.Hint{}, forge.ErrSignature
	}
	type subject struct {
		IID int64
		SHA string
	}
	var event struct {
		Kind    string `json:"object_kind"`
		Project struct {
			Path string `json:"path_with_namespace"`
		}
		Subject  subject `json:"object_attributes"`
		Issue    subject
		Pull     subject `json:"merge_request"`
		SHA, Ref string
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return forge.Hint{}, fmt.Errorf("the delivery is not one of GitLab's events: %w", err)
	}
	hint := forge.Hint{Ref: forge.Ref{Repo: event.Project.Path}}
	switch event.Kind {
	case "issue", "merge_request":
		hint.Ref.Number, hint.Ref.Pull = event.Subject.IID, event.Kind == "merge_request"
	case "note":
		hint.Ref.Number, hint.Ref.Pull = max(event.Issue.IID, event.Pull.IID), event.Pull.IID != 0
	case "pipeline":
		hint.Commit = event.Subject.SHA
	case "build":
		hint.Commit = event.SHA
	case "push":
		hint.Branch = strings.TrimPrefix(event.Ref, "refs/heads/")
	}
	return hint, nil
}

// isSigned checks a signature of the Standard Webhooks kind. Its time does not matter, since a replay is only a hint.
func isSigned(header http.Header, body []byte, secret string) bool {
	encoded, isSigningToken := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !isSigningToken || err != nil || len(key) == 0 {
		return false
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(header.Get("Webhook-Id") + "." + header.Get("Webhook-Timestamp") + "."))
	mac.Write(body)
	want := []byte("v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return slices.ContainsFunc(strings.Fields(header.Get("Webhook-Signature")), func(got string) bool { return hmac.Equal([]byte(got), want) })
}
