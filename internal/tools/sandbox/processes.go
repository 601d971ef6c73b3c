package sandbox

import (
	"os"
	"syscall"
	"time"
)

// killPatience is how long a keeper tries to kill a command before it exits, which ends a PID namespace whole.
const killPatience = 10 * time.Second

// process is one row of the system's process table.
type process struct {
	pid, parent, group int
	// cpu includes the children that it has reaped.
	cpu      time.Duration
	resident int64
}

// descendants lists the processes below this one, zombies too. It leaves out those in except, and all below them.
func descendants(except map[int]bool) []process {
	children := map[int][]process{}
	for _, p := range processTable() {
		if !except[p.pid] {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found := children[os.Getpid()]
	delete(children, os.Getpid())
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid)
	}
	return found
}

// reap collects the children that have ended, and reports whether any are left.
func (k *keeper) reap() bool {
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|waitAll, &usage)
		switch {
		case err == syscall.EINTR:
		case pid <= 0:
			return err == nil
		case k.nested[pid]:
			delete(k.nested, pid)
		case k.call != nil:
			k.call.reapedCPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
			if pid == k.call.pid && k.call.status == nil {
				k.call.status = &status
			}
		}
	}
}

// killAll returns once the command has no process left. It kills whole groups, which a fork cannot outrun. Each
// command starts a session, so the groups of its processes hold no one else's.
func (k *keeper) killAll() {
	k.killing.Store(true)
	defer k.killing.Store(false)
	if k.call != nil && (k.call.status == nil || !adoptsOrphans) {
		_ = syscall.Kill(-k.call.pid, syscall.SIGKILL)
	}
	// With nested keepers there are always children, and only the table can tell. It is read twice, because a
	// process that forks and exits can slip through one reading, though not without leaving a zombie for the next.
	for started, empty := time.Now(), 0; empty < 2 && (empty > 0 || k.reap()); {
		found := descendants(k.nested)
		for _, p := range found {
			if p.group > 1 && p.group != syscall.Getpgrp() {
				_ = syscall.Kill(-p.group, syscall.SIGKILL)
			}
		}
		empty++
		if len(found) > 0 {
			empty = 0
			k.garbage.collect()
			time.Sleep(time.Millisecond)
		}
		if time.Since(started) > killPatience && os.Getpid() == 1 {
			os.Exit(1)
		}
	}
}

// exceeded returns the limit that the running command is past, if any.
func (k *keeper) exceeded() Limit {
	limits := k.spec.Limits
	if limits.CPU == 0 && limits.Memory == 0 && limits.Processes == 0 {
		return ""
	}
	found := descendants(k.nested)
	cpu, resident := k.call.reapedCPU, int64(0)
	for _, p := range found {
		cpu += p.cpu
		resident += p.resident
	}
	if limits.Memory > 0 && resident > limits.Memory {
		// That sum counts a shared page many times. The true figure costs more, so it is read only now.
		resident = 0
		for _, p := range found {
			resident += p.memoryShare()
		}
	}
	switch {
	case limits.Processes > 0 && len(found) > limits.Processes:
		return LimitProcesses
	case limits.Memory > 0 && resident > limits.Memory:
		return LimitMemory
	case limits.CPU > 0 && cpu > limits.CPU && !k.call.service:
		return LimitCPU
	}
	return ""
}
