package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	descriptorFolder = "/proc/self/fd"
	adoptsOrphans    = true
	waitAll          = unix.WALL
	clockTick        = 10 * time.Millisecond
)

func processTable() []process {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer closeAll(dir)
	names, _ := dir.Readdirnames(0)
	var table []process
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, ok := readProcess(pid); ok {
				table = append(table, p)
			}
		}
	}
	return table
}

func readProcess(pid int) (process, bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return process{}, false
	}
	defer func() { _ = unix.Close(fd) }()
	var stat [1024]byte
	n, _ := unix.Read(fd, stat[:])
	return parseStat(pid, stat[:max(n, 0)])
}

// parseStat reads /proc/PID/stat. The program's name, in brackets, is the command's to choose and may hold anything.
func parseStat(pid int, stat []byte) (process, bool) {
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 22 {
		return process{}, false
	}
	// field takes the numbers that proc(5) uses.
	field := func(number int) int {
		value, _ := strconv.Atoi(fields[number-3])
		return value
	}
	return process{
		pid: pid, parent: field(4), group: field(5),
		cpu:      time.Duration(field(14)+field(15)+field(16)+field(17)) * clockTick,
		resident: int64(field(24)) * int64(os.Getpagesize()),
	}, true
}

// memoryShare is the process's resident memory, with each shared page divided among those that map it.
func (p process) memoryShare() int64 {
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.pid))
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	var kilobytes int64
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		return p.resident
	}
	return kilobytes << 10
}
