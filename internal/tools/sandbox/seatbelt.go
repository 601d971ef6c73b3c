package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// seatbeltBase denies all but what any program needs. Of the system's settings it leaves out other processes' arguments.
// The pty extension limits a command to the terminals that it opened itself.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm ipc-sysv-sem ipc-sysv-shm)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
`

const seatbeltLoopback = `(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
`

const seatbeltNetwork = `(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
`

// hostPort is a port on which a program outside the Box listens.
type hostPort struct {
	Protocol string
	Number   int
}

// prepareSeatbelt adds what a Box needs to know about a Mac.
func prepareSeatbelt(ctx context.Context, spec Spec) (Spec, error) {
	// Homebrew's git, Python and OpenSSL read its etc. The programs in /usr/bin look for Xcode and its accepted licence.
	const homebrew = "/opt/homebrew"
	xcodes, _ := filepath.Glob("/Applications/Xcode*.app")
	spec.View = View{
		Read: slices.Concat(spec.View.Read, xcodes, []string{
			homebrew + "/etc", "/Library/Preferences/com.apple.dt.Xcode.plist", "/private/var/db/xcode_select_link",
		}),
		Hidden: slices.Concat(spec.View.Hidden, privateFiles(homebrew+"/etc"), []string{
			homebrew + "/etc/npmrc", homebrew + "/etc/pip.conf", homebrew + "/etc/openssl@3/private",
		}),
	}
	if spec.SharedNetwork {
		return spec, nil
	}
	table, err := exec.CommandContext(ctx, "/usr/sbin/netstat", "-an").Output()
	if err != nil {
		return spec, fmt.Errorf("list the ports that are in use: %w", err)
	}
	spec.HostPorts = listeningPorts(string(table))
	return spec, nil
}

// listeningPorts reads the table of macOS's netstat, where an address ends in a dot and its port.
func listeningPorts(table string) (ports []hostPort) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 5 || fields[4] != "*.*" {
			continue
		}
		protocol := strings.TrimRight(fields[0], "46")
		number, err := strconv.Atoi(fields[3][strings.LastIndexByte(fields[3], '.')+1:])
		if port := (hostPort{protocol, number}); err == nil && (protocol == "tcp" || protocol == "udp") && !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// seatbeltCommand returns the start of a command line that runs the rest under Seatbelt, where later rules win.
// Paths are passed as parameters, so that none is ever read as part of the profile.
func seatbeltCommand(spec Spec, readOnly bool) []string {
	args := []string{"/usr/bin/sandbox-exec"}
	var profile strings.Builder
	profile.WriteString(seatbeltBase)
	rule := func(action string, paths ...string) {
		for _, path := range paths {
			name := fmt.Sprint("P", len(args))
			args = append(args, "-D", name+"="+path)
			fmt.Fprintf(&profile, "(%s (subpath (param %q)))\n", action, name)
		}
	}
	view, _ := spec.View.resolve()
	rule("allow file-read*", view.Read...)
	rule("deny file-read*", view.Hidden...)
	rule("allow file-read* file-write-data file-ioctl", devices...)
	for _, m := range spec.Mounts {
		rule("allow file-read*", m.Source)
	}
	rule("allow file-write* network-bind network-outbound", spec.writable(readOnly)...)
	if spec.SharedNetwork {
		profile.WriteString(seatbeltNetwork)
	} else {
		// A Mac has one loopback. Closing the ports in use keeps commands from the user's servers, and the harness's own.
		profile.WriteString(seatbeltLoopback)
		for _, port := range spec.HostPorts {
			fmt.Fprintf(&profile, "(deny network-outbound (remote %s \"localhost:%d\"))\n", port.Protocol, port.Number)
		}
	}
	return append(args, "-p", profile.String(), "--")
}
