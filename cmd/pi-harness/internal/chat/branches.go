package chat

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// branch is one line of the conversation's tree.
type branch struct {
	task  *harnessv1.Task
	depth int
	// opening is the first thing that the user said on it.
	opening string
}

// branches lists the conversation's tasks, each followed by its forks.
func (c *conversation) branches(ctx context.Context) ([]branch, error) {
	if c.task == nil {
		return nil, errNotStarted
	}
	tasks, err := labelled(ctx, c.Client, conversationLabel, c.task.GetSpec().GetLabels()[conversationLabel])
	if err != nil {
		return nil, err
	}
	slices.Reverse(tasks)
	tree := arrange(tasks)
	for i := range tree {
		tree[i].opening, err = c.opening(ctx, tree[i].task)
		if err != nil {
			return nil, err
		}
	}
	return tree, nil
}

// arrange orders tasks depth first. One whose parent is gone counts as a root.
func arrange(tasks []*harnessv1.Task) (tree []branch) {
	var add func(task *harnessv1.Task, depth int)
	add = func(task *harnessv1.Task, depth int) {
		tree = append(tree, branch{task: task, depth: depth})
		for _, fork := range tasks {
			if fork.GetForkedFrom().GetTaskId() == task.GetId() {
				add(fork, depth+1)
			}
		}
	}
	for _, task := range tasks {
		if !slices.ContainsFunc(tasks, func(parent *harnessv1.Task) bool { return parent.GetId() == task.GetForkedFrom().GetTaskId() }) {
			add(task, 0)
		}
	}
	return tree
}

func (c *conversation) opening(ctx context.Context, task *harnessv1.Task) (string, error) {
	if task.GetForkedFrom() == nil {
		return task.GetGoal(), nil
	}
	page, err := c.Client.Tasks.ListEvents(ctx, &harnessv1.ListEventsRequest{
		Id: task.GetId(), AfterSeq: task.GetForkedFrom().GetSeq(), Types: []string{"message.user"}, PageSize: 1,
	})
	for _, event := range page.GetEvents() {
		return event.GetMessageUser().GetMessage().GetText(), nil
	}
	return "", err
}

func (b branch) String() string {
	label := cmp.Or(b.opening, "(nothing said yet)")
	if from := b.task.GetForkedFrom(); from != nil {
		label = fmt.Sprintf("%s└ after step %d: %s", strings.Repeat("· ", max(b.depth-1, 0)), from.GetStep(), label)
	}
	return label
}
