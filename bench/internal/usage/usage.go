// Package usage reads what trees of processes consume, from Linux's /proc.
package usage

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// tick is USER_HZ, which is the same on every Linux.
const tick = 10 * time.Millisecond

// Process is one process of a tree.
type Process struct {
	Pid int
	// Role is that of the tree's root, except that Postgres is "postgres" wherever it runs.
	Role string
	// CPU includes that of the children that it has waited for.
	CPU time.Duration
}

// Trees returns the given processes and all their descendants. roots maps a pid to its role.
func Trees(roots map[int]string) (processes []Process) {
	for pid, role := range roots {
		processes = appendTree(processes, pid, role)
	}
	return processes
}

func appendTree(processes []Process, pid int, role string) []Process {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return processes // It has ended, and counts towards its parent.
	}
	if bytes.Contains(stat, []byte("(postgres)")) {
		role = "postgres"
	}
	p := Process{Pid: pid, Role: role}
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))[12:16] {
		p.CPU += time.Duration(number(field)) * tick
	}
	processes = append(processes, p)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // The pattern is valid.
	for _, list := range lists {
		children, _ := os.ReadFile(list) // A thread that has ended has none.
		for child := range strings.FieldsSeq(string(children)) {
			processes = appendTree(processes, int(number(child)), role)
		}
	}
	return processes
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // The kernel wrote it.
	return n
}

// Memory is the process's share of the resident pages that it maps (PSS), so that a tree's can be added up.
func (p Process) Memory() int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.Pid)) // One that has ended uses none.
	_, rest, _ := strings.Cut(string(text), "\nPss:")
	kilobytes, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	return number(kilobytes) << 10
}

// Descriptors counts the process's open files.
func (p Process) Descriptors() int {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Pid)) // One that has ended has none.
	return len(entries)
}

// CPU is time spent, by role.
type CPU map[string]time.Duration

// CPUOf returns what the trees have spent so far.
func CPUOf(roots map[int]string) CPU {
	cpu := CPU{}
	for _, p := range Trees(roots) {
		cpu[p.Role] += p.CPU
	}
	return cpu
}

// Add adds what was spent between two readings.
func (c CPU) Add(before, after CPU) {
	for role, spent := range after {
		c[role] += spent - before[role]
	}
}

// Total is that of all roles.
func (c CPU) Total() (total time.Duration) {
	for _, spent := range c {
		total += spent
	}
	return total
}
