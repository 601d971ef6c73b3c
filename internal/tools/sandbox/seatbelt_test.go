package sandbox

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// This checks the text of the profile. Whether macOS takes it is for `pi-harness doctor` to find out.
func TestSeatbeltOpensTheLoopbackExceptForPortsInUse(t *testing.T) {
	args := seatbeltCommand(Spec{HostPorts: listeningPorts(`Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.5432         127.0.0.1.50000        ESTABLISHED
tcp4       0      0  127.0.0.1.50000        127.0.0.1.5432         ESTABLISHED
tcp6       0      0  ::1.5432               *.*                    LISTEN
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp46      0      0  *.7420                 *.*                    LISTEN
udp4       0      0  *.5353                 *.*
udp4       0      0  *.*                    *.*
icm4       0      0  *.1                    *.*
`)}, false)
	_, after, _ := strings.Cut(args[len(args)-2], seatbeltLoopback)
	assert.Equal(t, `(deny network-outbound (remote tcp "localhost:5432"))
(deny network-outbound (remote tcp "localhost:7420"))
(deny network-outbound (remote udp "localhost:5353"))
`, after)
}
