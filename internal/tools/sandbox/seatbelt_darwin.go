package sandbox

import (
	"fmt"
	"strings"
)

// seatbeltBase denies all but what any program needs. Of the system's settings it leaves out other processes' arguments.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
`

const seatbeltNetwork = `(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
`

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
	}
	return append(args, "-p", profile.String(), "--")
}
