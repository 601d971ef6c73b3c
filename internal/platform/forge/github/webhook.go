package github

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// Webhook takes JSON, or the form that GitHub sends by default.
func (g *github) Webhook(header http.Header, body []byte, secret string) (forge.Hint, error) {
	if sdk.ValidateSignature(header.Get(sdk.SHA256SignatureHeader), body, []byte(secret)) != nil {
		return forge.Hint{}, forge.ErrSignature
	}
	contentType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	payload, err := sdk.ValidatePayloadFromBody(contentType, bytes.NewReader(body), "", nil)
	if err != nil {
		return forge.Hint{}, err
	}
	type onCommit struct {
		Commit string `json:"head_sha"`
	}
	var event struct {
		Repository struct {
			Name string `json:"full_name"`
		}
		Issue struct {
			Number int64
			Pull   *struct{} `json:"pull_request"`
		}
		Pull     struct{ Number int64 } `json:"pull_request"`
		Run      onCommit               `json:"check_run"`
		Suite    onCommit               `json:"check_suite"`
		Workflow onCommit               `json:"workflow_run"`
		Job      onCommit               `json:"workflow_job"`
		SHA, Ref string
	}
	if err := json.Unmarshal(payload, &event); err != nil {
		return forge.Hint{}, fmt.Errorf("the delivery is not one of GitHub's events: %w", err)
	}
	hint := forge.Hint{
		Ref:    forge.Ref{Repo: event.Repository.Name, Number: max(event.Issue.Number, event.Pull.Number), Pull: event.Issue.Pull != nil || event.Pull.Number != 0},
		Commit: cmp.Or(event.SHA, event.Run.Commit, event.Suite.Commit, event.Workflow.Commit, event.Job.Commit),
	}
	if branch, ok := strings.CutPrefix(event.Ref, "refs/heads/"); ok && header.Get(sdk.EventTypeHeader) == "push" {
		hint.Branch = branch
	}
	return hint, nil
}
