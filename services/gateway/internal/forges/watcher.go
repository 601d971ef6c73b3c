package forges

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/piharness/pi-harness/internal/platform/forge"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/access"
)

const (
	// urgent puts a chore ahead of any backlog from a poll.
	urgent = -time.Minute
	// conflictDelay gives a forge time to work out what a push to the base means for pull requests.
	conflictDelay = 3 * time.Second
	// The first retry leaves time for a write that broke off to show on the forge.
	firstRetry, longestRetry = 2 * time.Second, time.Minute
)

// A watcher serves one repository for one term of the lease. It does one chore at a time, so only hear and trouble
// may be used from other goroutines.
type watcher struct {
	*repository
	service *Service
	tasks   harnessv1.TaskServiceServer
	log     *slog.Logger
	holder  string
	agenda  *agenda
	trouble atomic.Pointer[trouble]

	// jobs is nil until the records have been loaded.
	jobs     map[string]*job
	position position
	changes  map[forge.Ref]*change
	// failing has the chores whose last try failed, each with the delay before its next.
	failing map[chore]time.Duration
}

func newWatcher(s *Service, r *repository, holder string) *watcher {
	return &watcher{
		repository: r, service: s, tasks: s.tasks, log: s.log.With("repository", r.RepositoryURL(r.name)), holder: holder,
		agenda: newAgenda(), changes: map[forge.Ref]*change{}, failing: map[chore]time.Duration{},
	}
}

// hear schedules what a webhook, or a request for a pull request, calls for.
func (w *watcher) hear(hint forge.Hint) {
	switch ref := w.ref(hint.Ref.Number, hint.Ref.Pull); {
	case ref.Number != 0 && !ref.Pull:
		w.agenda.add(chore{read: ref}, urgent)
	case ref.Number != 0:
		w.agenda.add(chore{read: ref}, 0)
	case hint.Commit != "":
		w.agenda.add(chore{commit: hint.Commit}, 0)
	case hint.Branch != "":
		w.agenda.add(chore{branch: hint.Branch}, conflictDelay)
	default:
		w.agenda.add(chore{}, 0)
	}
}

func (w *watcher) ref(number int64, pull bool) forge.Ref {
	return forge.Ref{Repo: w.name, Number: number, Pull: pull}
}

// as returns a context for calls to the task API in a person's name, or with no login in the forge's.
// The role lets it continue a task to which an admin has lent a checkout. Only an admin can give such a task a pull request.
func (w *watcher) as(ctx context.Context, login string) context.Context {
	name := w.Kind
	if login != "" {
		name += ":" + login
	}
	return access.As(ctx, &harnessv1.Token{Id: "forge:" + name, Name: name, Tenant: w.Tenant, Role: access.Admin})
}

func (w *watcher) save(ctx context.Context, j *job) error { return w.service.saveJob(ctx, w.holder, j) }

func (w *watcher) run(ctx context.Context) {
	w.agenda.add(chore{}, 0)
	for {
		next, ok := w.agenda.next(ctx)
		if !ok {
			return
		}
		if err := w.do(ctx, next); ctx.Err() == nil {
			w.noteOutcome(next, err)
		}
	}
}

func (w *watcher) do(ctx context.Context, c chore) (err error) {
	// What a forge sends must not be able to take the gateway down.
	defer func() {
		if cause := recover(); cause != nil {
			w.log.Error("panic", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	if err := w.load(ctx); err != nil {
		return err
	}
	switch {
	case c == (chore{}):
		return w.poll(ctx)
	case c.follow != "":
		return w.follow(ctx, w.jobs[c.follow])
	case c.commit != "" || c.branch != "":
		for _, j := range w.jobs {
			if j.hasOpenPull() && (c.commit != "" && j.Head == c.commit || c.branch != "" && j.Base == c.branch) {
				w.agenda.add(chore{revisit: w.ref(j.Pull, true)}, 0)
			}
		}
		return nil
	}
	if err := w.signIn(ctx); err != nil {
		return err
	}
	if c.report != "" {
		return w.report(ctx, w.jobs[c.report])
	}
	if c.revisit.Pull {
		return w.readPull(ctx, c.revisit, false)
	}
	return w.read(ctx, c.read)
}

func (w *watcher) read(ctx context.Context, ref forge.Ref) (err error) {
	began := time.Now()
	if ref.Pull {
		err = w.readPull(ctx, ref, true)
	} else {
		err = w.readIssue(ctx, ref)
	}
	if err == nil {
		w.changes[ref].noteRead(began)
	}
	return err
}

// isGone reports whether what was asked for has been deleted. A forge says the same when the account has lost its
// access to the repository, so that is ruled out.
func (w *watcher) isGone(ctx context.Context, err error) bool {
	if status := forge.Status(err); status != http.StatusNotFound && status != http.StatusGone {
		return false
	}
	_, err = w.api.Repository(ctx, w.name)
	return err == nil
}

// noteOutcome tries a failed chore again, for ever, and shows the repository as troubled until none is failing.
func (w *watcher) noteOutcome(c chore, err error) {
	last := w.failing[c]
	delete(w.failing, c)
	if err != nil {
		delay := min(max(2*last, firstRetry), longestRetry)
		w.failing[c] = delay
		if refusal, ok := errors.AsType[*forge.Error](err); ok {
			delay = max(delay, time.Until(refusal.RetryAt))
		}
		w.agenda.add(c, delay)
		if last == 0 {
			w.log.Warn("work on a forge is held up, and will be tried again", "error", w.troubleOf(err).Detail)
		}
	}
	if len(w.failing) == 0 && w.trouble.Swap(nil) != nil {
		w.log.Info("work on a forge is going on again")
	} else if err != nil {
		w.trouble.Store(new(w.troubleOf(err)))
	}
}
