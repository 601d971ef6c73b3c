package forges

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/connect"
)

const (
	// lookBack is how far before its first start the server takes orders from.
	lookBack = 24 * time.Hour
	// overlap allows for a change that a forge lists later than the time that it gives it.
	overlap = time.Minute
	// Forges give times in whole seconds, so a second change can hide behind the time of the first. Only a reading
	// that begins this long after a change was first listed is sure to have both.
	settleTime = time.Second
)

// A change is an update that a poll has listed.
type change struct {
	updated, listed time.Time
	read            bool
}

func (c *change) noteRead(began time.Time) {
	if c != nil && began.Sub(c.listed) >= settleTime {
		c.read = true
	}
}

// load reads the records, unless that has been done.
func (w *watcher) load(ctx context.Context) error {
	if w.jobs != nil {
		return nil
	}
	records, err := w.service.list(ctx, w.positionKey())
	if err != nil {
		return err
	}
	if len(records) > 0 {
		err = json.Unmarshal(records[0].GetData(), &w.position)
	} else {
		start := time.Now().Add(-lookBack).Truncate(time.Second)
		err = w.savePosition(ctx, position{Start: start, Since: start})
	}
	if err != nil {
		return err
	}
	jobs, err := w.service.listJobs(ctx, w.jobsKey())
	if err == nil {
		w.jobs = map[string]*job{}
		w.adopt(jobs)
	}
	return err
}

func (w *watcher) adopt(jobs []*job) {
	for _, j := range jobs {
		if w.jobs[j.key] == nil {
			w.jobs[j.key] = j
		}
	}
}

func (w *watcher) savePosition(ctx context.Context, p position) error {
	data, err := json.Marshal(p)
	if err == nil {
		err = w.service.put(ctx, w.holder, w.positionKey(), data)
	}
	if err == nil {
		w.position = p
	}
	return err
}

// poll schedules a look at all that may have changed.
func (w *watcher) poll(ctx context.Context) error {
	requested, err := w.service.listJobs(ctx, w.requestsKey())
	if err != nil {
		return err
	}
	w.adopt(requested)
	for _, j := range w.jobs {
		if !j.Done {
			w.agenda.add(chore{follow: j.key}, 0)
		}
	}
	if err := w.signIn(ctx); err != nil {
		return err
	}
	changes, err := w.api.Changes(ctx, w.name, w.position.Since)
	if forge.Status(err) == http.StatusNotFound {
		_, cause := connect.Check(ctx, w.api, w.Forge, w.name)
		err = cmp.Or(cause, err)
	}
	if err != nil {
		return err
	}
	for _, listed := range changes {
		if known := w.changes[listed.Ref]; known == nil || !known.updated.Equal(listed.Updated) {
			w.changes[listed.Ref] = &change{updated: listed.Updated, listed: time.Now()}
		}
	}
	for ref, known := range w.changes {
		if !known.read {
			w.agenda.add(chore{read: ref}, 0)
		}
	}
	for _, j := range w.jobs {
		// A failed check or a moved base does not count as a change to a pull request.
		ref := w.ref(j.Pull, true)
		if known := w.changes[ref]; !j.Done && j.hasOpenPull() && (known == nil || known.read) {
			w.agenda.add(chore{revisit: ref}, 0)
		}
	}
	w.agenda.add(chore{}, w.Poll)
	return w.advance(ctx)
}

// advance moves the position up to the oldest change that has yet to be read, or else to the newest.
func (w *watcher) advance(ctx context.Context) error {
	var since time.Time
	for _, known := range w.changes {
		if known.updated.After(since) {
			since = known.updated
		}
	}
	for _, known := range w.changes {
		if !known.read && known.updated.Before(since) {
			since = known.updated
		}
	}
	since = since.Add(-overlap)
	if !since.After(w.position.Since) {
		return nil
	}
	maps.DeleteFunc(w.changes, func(_ forge.Ref, known *change) bool { return known.updated.Before(since) })
	return w.savePosition(ctx, position{Start: w.position.Start, Since: since})
}
