package github

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

// Only GitHub's GraphQL API says when a text was edited or hidden, and only it turns a pull request into a draft and back.

const (
	historyQuery = `query($ids: [ID!]!) { nodes(ids: $ids) {
		id ... on Comment { lastEditedAt viewerDidAuthor } ... on Minimizable { isMinimized } } }`
	makeDraft = `mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }`
	makeReady = `mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }`

	maxNodes = 100
)

// history is what has happened to a text since it was written.
type history struct {
	ID              string
	LastEditedAt    time.Time
	ViewerDidAuthor bool
	IsMinimized     bool
}

// histories returns those of issues and comments, by node id. One that has been deleted is left out.
func (g *github) histories(ctx context.Context, repo string, ids []string) (map[string]history, error) {
	byID := map[string]history{}
	for some := range slices.Chunk(ids, maxNodes) {
		var found struct{ Nodes []*history }
		err := g.graph(ctx, repo, historyQuery, map[string]any{"ids": some}, &found)
		if err != nil && (forge.Status(err) != http.StatusNotFound || found.Nodes == nil) {
			return nil, err
		}
		for _, node := range found.Nodes {
			if node != nil {
				byID[node.ID] = *node
			}
		}
	}
	return byID, nil
}

// graph runs a query. GitHub reports its errors with the status 200, beside the data that it did find.
func (g *github) graph(ctx context.Context, repo, query string, variables map[string]any, data any) error {
	api, _, _ := g.api(repo)
	request, err := api.NewRequest(ctx, http.MethodPost, g.graphURL, map[string]any{"query": query, "variables": variables})
	if err != nil {
		return err
	}
	var reply struct {
		Data   json.RawMessage
		Errors []struct{ Type, Message string }
	}
	response, err := api.Do(request, &reply)
	if err != nil {
		return err
	}
	if reply.Data == nil && reply.Errors == nil {
		return errEmptyReply
	}
	if data != nil && reply.Data != nil {
		if err := json.Unmarshal(reply.Data, data); err != nil {
			return err
		}
	}
	var missing error
	for _, problem := range reply.Errors {
		switch {
		case problem.Type == "NOT_FOUND":
			missing = &forge.Error{Status: http.StatusNotFound, Message: problem.Message}
		case response.Rate.Limit > 0 && response.Rate.Remaining == 0:
			return &forge.Error{Status: http.StatusTooManyRequests, Message: problem.Message, RetryAt: response.Rate.Reset.Time}
		case problem.Type == "FORBIDDEN" || problem.Type == "UNPROCESSABLE":
			return &forge.Error{Status: http.StatusUnprocessableEntity, Message: problem.Message}
		default:
			return &forge.Error{Status: http.StatusBadGateway, Message: problem.Message}
		}
	}
	return missing
}
