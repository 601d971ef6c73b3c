package standin_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/github"
	"github.com/piharness/pi-harness/internal/platform/forge/gitlab"
	"github.com/piharness/pi-harness/test/forge/standin"
)

// These tests read deliveries that the forges' own libraries publish, which are much fuller than the stand-ins'.

// subjectOf says what a hint points at.
func subjectOf(hint forge.Hint) string {
	switch {
	case hint.Ref.Repo == "":
		return "nothing"
	case hint.Ref.Number != 0 && hint.Ref.Pull:
		return "pull"
	case hint.Ref.Number != 0:
		return "issue"
	case hint.Commit != "":
		return "commit"
	case hint.Branch != "":
		return "branch"
	}
	return "repository"
}

func TestEveryPublishedGitHubDeliveryIsUnderstood(t *testing.T) {
	t.Parallel()
	var events []struct {
		Name     string
		Examples []json.RawMessage
	}
	require.NoError(t, json.Unmarshal(must(standin.ReadPublished("api.github.com/index.json"))(t), &events))
	api := must(github.New("https://github.com", "unused"))(t)
	deliver := func(event, contentType string, body []byte) forge.Hint {
		mac := hmac.New(sha256.New, []byte("secret"))
		mac.Write(body)
		header := http.Header{"Content-Type": {contentType}, "X-Github-Event": {event}, "X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
		return must(api.Webhook(header, body, "secret"))(t)
	}
	subjects := map[string]string{
		"issues": "issue|pull", "issue_comment": "issue|pull", "pull_request": "pull", "pull_request_review": "pull", "pull_request_review_comment": "pull",
		"status": "commit", "check_run": "commit", "check_suite": "commit", "workflow_run": "commit", "push": "branch|repository",
	}
	for _, event := range events {
		for _, example := range event.Examples {
			hint := deliver(event.Name, "application/json", example)
			require.Regexp(t, subjects[event.Name], subjectOf(hint), event.Name)
			if event.Name == "issues" {
				require.Equal(t, hint, deliver(event.Name, "application/x-www-form-urlencoded", []byte("payload="+url.QueryEscape(string(example)))))
			}
		}
		delete(subjects, event.Name)
	}
	require.Empty(t, subjects)
}

func TestEveryPublishedGitLabDeliveryIsUnderstood(t *testing.T) {
	t.Parallel()
	library := must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "gitlab.com/gitlab-org/api/client-go/v3").Output())(t)
	api := must(gitlab.New("https://gitlab.com", "unused"))(t)
	subjects := map[string]string{
		"issue.json": "issue", "note_issue.json": "issue", "merge_request.json": "pull", "note_merge_request.json": "pull",
		"pipeline.json": "commit", "push.json": "branch", "note_commit.json": "repository",
	}
	for _, path := range must(filepath.Glob(filepath.Join(strings.TrimSpace(string(library)), "testdata/webhooks/*.json")))(t) {
		hint, err := api.Webhook(http.Header{"X-Gitlab-Token": {"secret"}}, must(os.ReadFile(path))(t), "secret")
		require.NoError(t, err, path)
		require.Regexp(t, subjects[filepath.Base(path)], subjectOf(hint), path)
		delete(subjects, filepath.Base(path))
	}
	require.Empty(t, subjects)
}

// The values are the test vector of the Standard Webhooks libraries.
func TestGitLabsSigningTokenIsChecked(t *testing.T) {
	api := must(gitlab.New("https://gitlab.com", "unused"))(t)
	const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw" // gitleaks:allow
	header := http.Header{
		"Webhook-Id": {"msg_p5jXN8AQM9LWM0D4loKWxJek"}, "Webhook-Timestamp": {"1614265330"},
		"Webhook-Signature": {"v1,older v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="},
	}
	must(api.Webhook(header, []byte(`{"test": 2432232314}`), secret))(t)
	_, err := api.Webhook(header, []byte(`{"test": 1}`), secret)
	require.ErrorIs(t, err, forge.ErrSignature)
}
