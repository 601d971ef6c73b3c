package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/piharness/pi-harness/internal/tools/sandbox"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

const (
	// jobFolder, in $TMPDIR, holds the output of background commands.
	jobFolder = "pi-harness-background"
	// A log that reaches this size starts again.
	maxJobLog = 8 << 20
)

// Job is a command that runs in the background, until it ends or its workspace's sandbox does.
type Job struct {
	// Log is the file that gets its output, as commands see it. A service has none.
	Log string
	// Ended is closed once Result is set.
	Ended  chan struct{}
	Result sandbox.Result
	// Recent is the end of its output.
	Recent tool.Tail

	cancel context.CancelFunc
}

// start runs the job's command in the background. finish gets the sandbox's error, if any, before Ended is closed.
func (j *Job) start(r runner, command Command, finish func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	j.Ended, j.cancel = make(chan struct{}), cancel
	cmd := r.command(command)
	cmd.Service = true
	go func() {
		defer close(j.Ended)
		defer cancel()
		var err error
		j.Result, err = r.box.Run(ctx, cmd)
		finish(err)
	}()
}

// stop returns once the job's processes are gone.
func (j *Job) stop() {
	j.cancel()
	<-j.Ended
}

// Running reports whether the job has yet to end.
func (j *Job) Running() bool {
	select {
	case <-j.Ended:
		return false
	default:
		return true
	}
}

// jobs holds a workspace's background commands by their scripts.
type jobs struct {
	mu       sync.Mutex
	byScript map[string]*Job
}

func (all *jobs) anyRunning() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(all.byScript)), (*Job).Running)
}

// Jobs returns the background commands that have been started and not stopped, by their scripts.
func (w *Workspace) Jobs() map[string]*Job {
	w.jobs.mu.Lock()
	defer w.jobs.mu.Unlock()
	return maps.Clone(w.jobs.byScript)
}

// StartJob starts a script in the background with no network, in place of any job with the same script.
func (w *Workspace) StartJob(ctx context.Context, command Command) (*Job, error) {
	script := command.Script
	w.StopJob(script)
	r, err := w.serviceRunner(ctx, script)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(script))
	file, path, err := w.createTemp(jobFolder, fmt.Sprintf("%x.log", sum[:4]))
	if err != nil {
		return nil, err
	}
	job := &Job{Log: path}
	output := tool.NewFolder(io.MultiWriter(&job.Recent, &jobLog{file: file}))
	job.start(r, Command{Script: script, Env: command.Env, Timeout: command.Timeout, Output: output}, func(err error) {
		if err != nil {
			job.Result.Note = "Its sandbox was stopped."
		}
		output.Flush()
		_ = file.Close()
	})
	w.jobs.mu.Lock()
	defer w.jobs.mu.Unlock()
	if w.jobs.byScript == nil {
		w.jobs.byScript = map[string]*Job{}
	}
	w.jobs.byScript[script] = job
	return job, nil
}

// serviceRunner brings up the sandbox and the declared services, for a script that will outlast its call.
func (w *Workspace) serviceRunner(ctx context.Context, script string) (r runner, err error) {
	if _, err := w.Run(ctx, Command{}); err != nil {
		return r, err
	}
	err = w.locked(func() (err error) {
		if w.box == nil {
			return errors.New("the sandbox ended")
		}
		w.unwatchCopy()
		dir, given := w.dir, w.given
		r = runner{box: w.box, diskUsed: func() int64 { return diskUsed(dir) - given }, registries: w.packages.server}
		r.env, err = w.writableCaches(ctx, script)
		return err
	})
	return r, err
}

// StopJob ends a job's processes and forgets it. It returns nil if there is no such job.
func (w *Workspace) StopJob(script string) *Job {
	w.jobs.mu.Lock()
	job := w.jobs.byScript[script]
	delete(w.jobs.byScript, script)
	w.jobs.mu.Unlock()
	if job != nil {
		job.stop()
	}
	return job
}

type jobLog struct {
	file *os.File
	size int64
}

func (l *jobLog) Write(p []byte) (int, error) {
	if l.size+int64(len(p)) > maxJobLog && l.file.Truncate(0) == nil {
		l.size = 0
	}
	n, err := l.file.WriteAt(p, l.size)
	l.size += int64(n)
	return n, err
}
