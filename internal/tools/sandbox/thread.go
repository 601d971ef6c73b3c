package sandbox

import "runtime"

// thread is an OS thread of a keeper that nothing else uses. What it forks inherits its namespaces and confinement.
type thread struct {
	id   int
	jobs chan func() error
	done chan error
}

func newThread(setUp func() error) (*thread, error) {
	t := &thread{jobs: make(chan func() error), done: make(chan error)}
	goOnOwnThread(func() {
		t.id = threadID()
		for job := range t.jobs {
			t.done <- job()
		}
	})
	if err := t.do(setUp); err != nil {
		close(t.jobs)
		return nil, err
	}
	return t, nil
}

// do runs job on the thread. With no thread it runs job here.
func (t *thread) do(job func() error) error {
	if t == nil {
		return job()
	}
	t.jobs <- job
	return <-t.done
}

// goOnOwnThread runs f on a thread that nothing else uses, and that ends with it.
func goOnOwnThread(f func()) {
	go func() {
		runtime.LockOSThread()
		f()
	}()
}
