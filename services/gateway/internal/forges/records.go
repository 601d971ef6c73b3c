package forges

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// The types in this file are stored as JSON, so their fields keep their names.

// A job is one task, from the issue or the request that began it to the end of its pull request.
type job struct {
	key string
	// stored is the JSON that the store is known to hold.
	stored []byte
	// progressTime is when the progress comment was last written.
	progressTime time.Time
	// commentsTime is when the pull request's comments were last read.
	commentsTime time.Time

	// Issue is zero if the pull request was asked for through the API.
	Issue       int64
	IssueClosed bool
	// Goal and By are kept until the task exists.
	Goal, By string
	Base     string
	Task     string

	Pull      int64
	PullURL   string
	PullState harnessv1.PullRequestState
	Head      string
	// Published identifies the result that the pull request's text and status describe, and Verified is its verdict.
	Published string
	Verified  bool

	// Taken has the ids of the comments, labels and assignments that have been dealt with.
	Taken []string
	// FollowUps are those whose outcome has yet to be reported. FollowUpCount numbers them.
	FollowUps     []*followUp
	FollowUpCount int
	// Repairs counts the follow-ups for failed CI. RepairedHead and SyncedBase are the last commits that caused one, or a sync.
	Repairs                  int
	RepairedHead, SyncedBase string
	// Asked has the codes of the approvals that have been asked for.
	Asked []string

	Progress progress
	Spending spending
	// Cancel is set from when someone closes the issue or the pull request until the task has stopped.
	Cancel bool
	// Paused is set while the task is paused for the repository's budget.
	Paused bool
	// Problem is why the task or the pull request could not be made.
	Problem string
	// Done means that polls pass it by. A change to its issue or pull request still wakes it.
	Done bool
}

// A followUp is more work for a task: what people asked for, a repair, or a sync if it has no text.
type followUp struct {
	RequestID, By, Text string
	// Subject begins each answer, and AnswerAt lists where they go.
	Subject  string
	AnswerAt []place
	// Refusal is why the task did not take it.
	Refusal string
}

// A place is where a comment goes: in a thread, or with none at the end.
type place struct {
	Ref    forge.Ref
	Thread string
}

// progress says what the progress comment shows.
type progress struct {
	CommentID      string
	Status, Detail string
}

// position is how far a repository has been read.
type position struct {
	// Start is the time before which a mention is no order.
	Start time.Time
	// Since is the time before which every change has been dealt with.
	Since time.Time
}

// A space ends the repository's part of a key, since a URL has none.
func (r *repository) positionKey() string { return r.id() + " position" }
func (r *repository) jobsKey() string     { return r.id() + " job/" }
func (r *repository) requestsKey() string { return r.jobsKey() + "task/" }
func (r *repository) issueKey(n int64) string {
	return r.jobsKey() + "issue/" + strconv.FormatInt(n, 10) + "/"
}

func (s *Service) list(ctx context.Context, prefix string) (records []*checkpointv1.ForgeRecord, err error) {
	for after := ""; ; after = records[len(records)-1].GetKey() {
		page, err := s.store.ListForgeRecords(ctx, &checkpointv1.ListForgeRecordsRequest{Prefix: prefix, AfterKey: after})
		if err != nil || len(page.GetRecords()) == 0 {
			return records, err
		}
		records = append(records, page.GetRecords()...)
	}
}

func (s *Service) listJobs(ctx context.Context, prefix string) (jobs []*job, err error) {
	records, err := s.list(ctx, prefix)
	for _, record := range records {
		j := &job{key: record.GetKey(), stored: record.GetData()}
		if err := json.Unmarshal(record.GetData(), j); err != nil {
			return nil, fmt.Errorf("read the record %q: %w", record.GetKey(), err)
		}
		jobs = append(jobs, j)
	}
	return jobs, err
}

func (s *Service) put(ctx context.Context, holder, key string, data []byte) error {
	_, err := s.store.PutForgeRecord(ctx, &checkpointv1.PutForgeRecordRequest{Holder: holder, Record: &checkpointv1.ForgeRecord{Key: key, Data: data}})
	return err
}

// saveJob makes the job durable, if it has changed. With no holder, it only adds a job that is not there.
func (s *Service) saveJob(ctx context.Context, holder string, j *job) error {
	data, err := json.Marshal(j)
	if err != nil || bytes.Equal(data, j.stored) {
		return err
	}
	err = s.put(ctx, holder, j.key, data)
	if err == nil {
		j.stored = data
	}
	return err
}
