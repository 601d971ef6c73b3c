// Package forges turns what people do on Gitea, GitHub and GitLab into tasks, and reports back.
//
// One gateway at a time holds a lease and acts. It never acts on an event. A poll or a webhook only makes it read an
// issue or a pull request again, compare that with its own record and with the task, and do what is missing.
//
// Each thing happens once because every step can be repeated. An order is stored before it is carried out, and reaches
// the task under a request id that is stored with it. A pull request is looked for before it is opened. A comment ends
// in a hidden marker, which is looked for before it is posted.
package forges

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/platform/forge"
	"github.com/piharness/pi-harness/internal/platform/forge/connect"
	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Service is one gateway's part in the work on forges.
type Service struct {
	tasks        harnessv1.TaskServiceServer
	store        checkpointv1.ForgeStoreServiceClient
	nats         *nats.Conn
	log          *slog.Logger
	repositories []*repository

	// watchers is set, by repository URL, while this gateway holds the lease.
	watchers atomic.Pointer[map[string]*watcher]
	// troubles is what the lease's holder last reported, by repository URL.
	troubles atomic.Pointer[map[string]trouble]
}

// repository is one configured repository, and the account that reaches it.
type repository struct {
	config.Forge
	*account
	name string
}

type account struct {
	// api is nil if the credential is missing or malformed, and unusable then says why.
	api      forge.Forge
	unusable error

	signingIn sync.Mutex
	login     atomic.Pointer[string]
}

// New returns a service that does nothing until it is run. tasks is the gateway's own API.
func New(forges []config.Forge, tasks harnessv1.TaskServiceServer, store checkpointv1.ForgeStoreServiceClient, nc *nats.Conn, log *slog.Logger) *Service {
	s := &Service{tasks: tasks, store: store, nats: nc, log: log}
	s.troubles.Store(new(map[string]trouble))
	for _, settings := range forges {
		shared := new(account)
		shared.api, shared.unusable = connect.To(settings)
		for _, name := range settings.Repositories {
			s.repositories = append(s.repositories, &repository{Forge: settings, account: shared, name: name})
		}
	}
	return s
}

// id names the repository in records. Forges ignore case in names.
func (r *repository) id() string { return strings.ToLower(r.RepositoryURL(r.name)) }

// signIn learns the account's name, the first time that the forge answers.
func (a *account) signIn(ctx context.Context) error {
	if a.unusable != nil || a.login.Load() != nil {
		return a.unusable
	}
	// The account's repositories all start at once, and one request is enough.
	a.signingIn.Lock()
	defer a.signingIn.Unlock()
	if a.login.Load() != nil {
		return nil
	}
	login, err := a.api.Login(ctx)
	if err == nil {
		a.login.Store(&login)
	}
	return err
}

// isSelf may be called once signIn has succeeded.
func (a *account) isSelf(login string) bool { return strings.EqualFold(login, *a.login.Load()) }

// handle is what people type to mention the account. A GitHub App's login has a suffix that they leave out.
func (a *account) handle() string { return "@" + strings.TrimSuffix(*a.login.Load(), "[bot]") }

// A trouble is why a repository cannot be served at present.
type trouble struct {
	// Cause names no address or account, so anyone may be told.
	Cause  string
	Detail string
}

func (r *repository) troubleOf(err error) trouble {
	cause := "a forge is not answering, and will be tried again"
	refusal, refused := errors.AsType[*forge.Error](err)
	switch {
	case r.unusable != nil:
		cause = "a forge's credential is missing or malformed"
	case refused && !refusal.RetryAt.IsZero():
		cause = "a forge's rate limit holds work up until " + refusal.RetryAt.UTC().Format(time.TimeOnly) + " UTC"
	case refused && refusal.Status < http.StatusInternalServerError:
		cause = "a forge is refusing requests"
	}
	return trouble{Cause: cause, Detail: connect.Explain(r.Forge, err).Error()}
}

// Stalls lists what is holding work on forges up, with one stall for each cause.
func (s *Service) Stalls() (stalls []*harnessv1.Stall) {
	const mostDetails = 5
	byCause, counts := map[string]*harnessv1.Stall{}, map[string]int{}
	for _, r := range s.repositories {
		found, troubled := (*s.troubles.Load())[r.id()]
		if !troubled {
			continue
		}
		if byCause[found.Cause] == nil {
			byCause[found.Cause] = &harnessv1.Stall{Message: found.Cause}
			stalls = append(stalls, byCause[found.Cause])
		}
		stall := byCause[found.Cause]
		counts[found.Cause]++
		if counts[found.Cause] <= mostDetails {
			stall.Detail = strings.TrimSpace(fmt.Sprintf("%s\n%s: %s", stall.GetDetail(), r.name, found.Detail))
		}
	}
	return stalls
}
