//go:build !unix

package chat

import "os/exec"

func inOwnSession(*exec.Cmd) {}
