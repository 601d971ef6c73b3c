package forges

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"github.com/piharness/pi-harness/internal/platform/forge"
)

var markerForm = regexp.MustCompile(`(<!-- pi-harness [0-9a-f]+ -->)\s*$`)

func digest(parts ...any) string {
	return fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

// marker returns the hidden ending of the one comment that has this purpose.
func marker(purpose ...any) string { return "<!-- pi-harness " + digest(purpose...) + " -->" }

// markerOf is empty unless Pi-Harness wrote the comment. One from the same account without a marker is a person's,
// who has given the server their own token.
func (w *watcher) markerOf(comment forge.Comment) string {
	if found := markerForm.FindStringSubmatch(comment.Body); found != nil && w.isSelf(comment.Author) {
		return found[1]
	}
	return ""
}

// A conversation is the comments on one issue or pull request.
type conversation struct {
	ref forge.Ref
	// people has their comments, oldest first.
	people []forge.Comment
	// ours has the ids of Pi-Harness's comments, by marker.
	ours map[string]string
}

// readConversation also removes a second copy of a comment. One can appear if the forge finishes a write long after
// the gateway gave it up.
func (w *watcher) readConversation(ctx context.Context, ref forge.Ref) (*conversation, error) {
	comments, err := w.api.Comments(ctx, ref)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(comments, func(a, b forge.Comment) int { return a.Created.Compare(b.Created) })
	c := &conversation{ref: ref, ours: map[string]string{}}
	for _, comment := range comments {
		switch found := w.markerOf(comment); {
		case found == "":
			c.people = append(c.people, comment)
		case c.ours[found] == "":
			c.ours[found] = comment.ID
		case c.ours[found] != comment.ID:
			w.log.Warn("removing a second copy of a comment", "number", ref.Number)
			for _, j := range w.jobs {
				if j.Progress.CommentID == comment.ID {
					j.Progress = progress{}
				}
			}
			err = cmp.Or(err, w.api.Delete(ctx, ref, comment.ID))
		}
	}
	return c, err
}

// say posts a comment, in a thread if one is named, unless the conversation has one with that marker.
func (w *watcher) say(ctx context.Context, c *conversation, thread, marker, text string) (err error) {
	if _, said := c.ours[marker]; said {
		return nil
	}
	ctx, done := finishing(ctx)
	defer done()
	var id string
	if thread == "" {
		id, err = w.api.Post(ctx, c.ref, text+"\n\n"+marker)
	} else {
		err = w.api.Reply(ctx, c.ref, thread, text+"\n\n"+marker)
	}
	if err == nil {
		c.ours[marker] = id
	}
	return err
}
