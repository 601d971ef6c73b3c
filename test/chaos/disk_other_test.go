//go:build !linux

package chaos

import (
	"errors"
	"testing"
)

// Only Linux has mount namespaces. Elsewhere the campaign has no full disks, and its report lists none.

func isolateMounts() {}

type disk struct{}

func newDisk(*testing.T, string) *disk { return nil }

func (*disk) fill() (func() error, error) { return nil, errors.ErrUnsupported }
