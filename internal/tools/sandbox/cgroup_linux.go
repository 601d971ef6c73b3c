package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// ownerCgroup takes this process, because a cgroup that limits its children can have no process of its own.
	ownerCgroup = "pi-harness"
	// keeperMemory is added to a command's limit, for the keeper that shares its cgroup.
	keeperMemory = 32 << 20
	// The kernel counts threads, where the limit counts processes. So it only stops what would grow without end.
	threadsPerProcess = 16
	keeperThreads     = 256
)

// delegatedCgroup is the folder in which keepers get cgroups, or "" if no one has delegated one to this process.
var delegatedCgroup = sync.OnceValue(func() string {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	_, path, unified := strings.Cut("\n"+string(membership), "\n0::")
	dir := filepath.Join("/sys/fs/cgroup", strings.TrimSpace(path))
	if filepath.Base(dir) == ownerCgroup && !isDelegated(dir) {
		dir = filepath.Dir(dir)
	}
	if !unified || !isDelegated(dir) || takeOver(dir) != nil {
		return ""
	}
	return dir
})

// isDelegated looks for the mark that systemd's Delegate=yes leaves. Being able to write a cgroup is not enough: root
// can write them all, and a desktop user those that the session manages.
func isDelegated(dir string) bool {
	return slices.ContainsFunc([]string{"user.delegate", "trusted.delegate"}, func(name string) bool {
		var value [1]byte
		_, err := unix.Getxattr(dir, name, value[:])
		return err == nil && value[0] == '1'
	})
}

// takeOver turns the controllers on, unless the cgroup holds another program's processes.
func takeOver(dir string) error {
	listed, err := os.ReadFile(dir + "/cgroup.procs")
	if err != nil {
		return err
	}
	own := []string{strconv.Itoa(os.Getpid())}
	for _, p := range descendants(nil) {
		own = append(own, strconv.Itoa(p.pid))
	}
	members := strings.Fields(string(listed))
	if slices.ContainsFunc(members, func(pid string) bool { return !slices.Contains(own, pid) && exists("/proc/"+pid) }) {
		return errors.New("the cgroup is shared")
	}
	if err := os.MkdirAll(filepath.Join(dir, ownerCgroup), 0o755); err != nil {
		return err
	}
	// This process goes first, so that the children it starts meanwhile follow it.
	for _, pid := range own {
		if slices.Contains(members, pid) {
			_ = setCgroup(filepath.Join(dir, ownerCgroup), "cgroup.procs", pid) // If one stays behind, the next step fails.
		}
	}
	return setCgroup(dir, "cgroup.subtree_control", "+memory +pids")
}

func setCgroup(dir, file string, value any) error {
	return os.WriteFile(filepath.Join(dir, file), fmt.Append(nil, value), 0o644)
}

// cgroup holds one keeper, and so one command at a time. Starting the keeper in it costs its commands nothing, where
// moving each would take the kernel milliseconds. A nil cgroup does nothing.
type cgroup struct {
	dir *os.File

	mu sync.Mutex
	// killed is how many processes the kernel has killed for want of memory, and reported how many were asked about.
	killed, reported int
}

// newCgroup returns nil if there is no delegated cgroup or nothing to limit.
func newCgroup(limits Limits) (*cgroup, error) {
	if limits.Memory == 0 && limits.Processes == 0 || delegatedCgroup() == "" {
		return nil, nil
	}
	path, err := os.MkdirTemp(delegatedCgroup(), "commands-")
	if err != nil {
		return nil, fmt.Errorf("make a cgroup: %w", err)
	}
	if limits.Memory > 0 {
		err = setCgroup(path, "memory.max", limits.Memory+keeperMemory)
		_ = setCgroup(path, "memory.swap.max", 0) // A kernel without swap has no such file.
	}
	if limits.Processes > 0 && err == nil {
		err = setCgroup(path, "pids.max", limits.Processes*threadsPerProcess+keeperThreads)
	}
	c := new(cgroup)
	if err == nil {
		c.dir, err = os.Open(path)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set a cgroup's limits: %w", err), os.Remove(path))
	}
	return c, nil
}

// files returns the cgroup's folder, if there is one, for startIn.
func (c *cgroup) files() []*os.File {
	if c == nil {
		return nil
	}
	return []*os.File{c.dir}
}

// startIn makes a process start in the cgroup whose files are given.
func startIn(attributes *syscall.SysProcAttr, files []*os.File) *syscall.SysProcAttr {
	for _, dir := range files {
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(dir.Fd())
	}
	return attributes
}

// ranOutOfMemory reports whether the kernel has killed a process since the last call.
func (c *cgroup) ranOutOfMemory() bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countKills()
	unreported := c.killed > c.reported
	c.reported = c.killed
	return unreported
}

func (c *cgroup) countKills() {
	events, _ := os.ReadFile(c.dir.Name() + "/memory.events")
	_, count, _ := strings.Cut(string(events), "\noom_kill ")
	_, _ = fmt.Sscan(count, &c.killed) // If the cgroup is gone, the count stays.
}

// remove kills whatever is left, which is something only if the keeper was itself killed.
func (c *cgroup) remove() {
	if c == nil {
		return
	}
	c.mu.Lock()
	c.countKills()
	c.mu.Unlock()
	_ = setCgroup(c.dir.Name(), "cgroup.kill", 1) // It came in Linux 5.14.
	for started := time.Now(); unix.Rmdir(c.dir.Name()) == unix.EBUSY && time.Since(started) < killPatience; {
		time.Sleep(10 * time.Millisecond)
	}
	closeAll(c.dir)
}
