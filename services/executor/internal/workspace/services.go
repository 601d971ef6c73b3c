package workspace

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/piharness/pi-harness/internal/tools/sandbox"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	readyTimeout  = time.Minute
	readyInterval = 50 * time.Millisecond
)

// ServiceError says that a declared service did not come up.
type ServiceError struct{ Name, Problem, Output string }

func (e *ServiceError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("The service %q %s\n%s", e.Name, e.Problem, e.Output))
}

// services keeps a workspace's declared services running. They end with its sandbox.
type services struct {
	mu      sync.Mutex
	running map[*harnessv1.Service]*service
}

// service is a job that has to be started again in each new sandbox.
type service struct {
	Job
	box *sandbox.Box
}

// ensure starts, in order, the services that are not running, and waits until each is ready.
func (all *services) ensure(ctx context.Context, r runner, declared []*harnessv1.Service) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, d := range declared {
		if s := all.running[d]; s != nil && s.box == r.box && s.Running() {
			continue
		}
		s := startService(r, d)
		if err := s.awaitReady(ctx, r, d); err != nil {
			s.stop()
			return err
		}
		if all.running == nil {
			all.running = map[*harnessv1.Service]*service{}
		}
		all.running[d] = s
	}
	return nil
}

func startService(r runner, declared *harnessv1.Service) *service {
	s := &service{box: r.box}
	s.start(r, Command{Script: declared.GetCommand(), Output: &s.Recent}, func(err error) {
		if err != nil {
			s.Result.Note = err.Error()
		}
	})
	return s
}

func (s *service) awaitReady(ctx context.Context, r runner, declared *harnessv1.Service) error {
	if declared.GetReady() == "" {
		return nil
	}
	for deadline := time.Now().Add(readyTimeout); time.Now().Before(deadline); {
		result, err := r.box.Run(ctx, r.command(Command{Script: declared.GetReady(), Timeout: max(time.Until(deadline), time.Second)}))
		if err != nil || result.OK() {
			return err
		}
		select {
		case <-s.Ended:
			problem := fmt.Sprintf("ended with status %d before it was ready. Its command must stay in the foreground. %s", s.Result.ExitCode, s.Result.Note)
			return &ServiceError{declared.GetName(), problem, strings.TrimSpace(s.Recent.Last(tailSize))}
		case <-time.After(readyInterval):
		}
	}
	return &ServiceError{declared.GetName(), fmt.Sprintf("was not ready after %s: `%s` kept failing.", readyTimeout, declared.GetReady()), strings.TrimSpace(s.Recent.Last(tailSize))}
}
