package piharness

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheClientPullsInNothingOfTheServer(t *testing.T) {
	dependencies, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(dependencies), "google.golang.org/grpc")
	assert.NotRegexp(t, `jackc|nats-io|pi-harness/(internal|services)`, string(dependencies))
}

func TestATokenLeavesTheMachineInTheClearOnlyWhenAsked(t *testing.T) {
	for server, want := range map[string]string{
		"127.0.0.1:9":               "127.0.0.1:9 false",
		"localhost":                 "localhost:7420 false",
		"[::1]:9":                   "[::1]:9 false",
		"harness.example:9":         "harness.example:9 true",
		"https://harness.example/":  "harness.example:443 true",
		"http://harness.example:9 ": "harness.example:9 false",
	} {
		address, secure, err := parseServer(server)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(address, " ", secure))
	}
	for _, server := range []string{"", "ftp://harness.example", "https://harness.example/v1"} {
		_, _, err := parseServer(server)
		assert.Error(t, err, server)
	}
}
