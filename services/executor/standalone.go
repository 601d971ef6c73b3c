package executor

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/files/snapshot"
	"github.com/piharness/pi-harness/internal/tools/ecosystem"
	"github.com/piharness/pi-harness/internal/tools/testreport"
	executorv1 "github.com/piharness/pi-harness/proto/piharness/executor/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/executor/internal/snapshotfs"
	"github.com/piharness/pi-harness/services/executor/internal/workspace"
)

// Standalone runs a suite as a task's check would, with no server.
type Standalone struct {
	Harness *config.Config
	// DataDir and Hidden are as in Config.
	DataDir string
	Hidden  []string
	// Store holds the source's snapshot.
	Store  snapshot.Store
	Source *harnessv1.Source
}

// DetectSuite returns the command that a task would test the source with, or "" if there is none.
func (s Standalone) DetectSuite(ctx context.Context) (string, error) {
	files := snapshotfs.New(ctx, s.Store, s.Source.GetSnapshot())
	command := ecosystem.TestCommand(files, workspace.HostOf(s.Source.GetLocal()))
	return command, files.Err()
}

// Run runs a suite on the source in the sandbox.
func (s Standalone) Run(ctx context.Context, suite string, options testreport.Options) (run *testreport.Run, err error) {
	manager, err := workspace.NewManager(workspace.Options{
		Dir: s.DataDir, Sandbox: s.Harness.Sandbox, Hidden: s.Hidden, Blobs: func(string) snapshot.Store { return s.Store },
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, manager.Close()) }()
	environment := &executorv1.Environment{BaseSnapshot: s.Source.GetSnapshot(), Local: s.Source.GetLocal(), Setup: s.Harness.Setup}
	for _, service := range s.Harness.Services {
		environment.Services = append(environment.Services, &harnessv1.Service{Name: service.Name, Command: service.Command, Ready: service.Ready})
	}
	files, err := manager.Open(ctx, workspace.Spec{Snapshot: environment.BaseSnapshot, Environment: environment, Verification: true})
	if err != nil {
		return nil, err
	}
	return testreport.Collect(ctx, func(ctx context.Context, command, script string, output io.Writer) (int, error) {
		result, err := files.Run(ctx, workspace.Command{Script: script, Wrapped: command, Output: output})
		if result.Note != "" {
			_, _ = fmt.Fprintf(output, "\n[%s]\n", result.Note)
		}
		return result.ExitCode, err
	}, suite, options)
}
