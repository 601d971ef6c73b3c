//go:build !linux

package main

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("the benchmarks need Linux, for its network namespaces and /proc")

func runIsolated(context.Context, string, string) error { return errNotLinux }

func raiseLoopback() error { return errNotLinux }
