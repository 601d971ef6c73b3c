package service

import (
	"crypto/hmac"
	"crypto/sha256"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
)

// An executor may not write to the journal, but it may pass on an orchestrator's append. The seal keeps it from
// changing one, and an append that is sent twice is applied once.

var errBrokenSeal = status.Error(codes.PermissionDenied, "no orchestrator sealed that append")

// Seal returns an append followed by its signature.
func (l *Links) Seal(write *checkpointv1.Append) ([]byte, error) {
	data, err := proto.Marshal(write)
	return append(data, l.sealOf(data)...), err
}

// Unseal returns the append that Seal was given.
func (l *Links) Unseal(sealed []byte) (*checkpointv1.Append, error) {
	end := len(sealed) - sha256.Size
	// In one process there is no key, and no executor to tell from an orchestrator.
	if end < 0 || l.tls != nil && len(l.grantKey) == 0 || !hmac.Equal(sealed[end:], l.sealOf(sealed[:end])) {
		return nil, errBrokenSeal
	}
	write := new(checkpointv1.Append)
	return write, proto.Unmarshal(sealed[:end], write)
}

func (l *Links) sealOf(data []byte) []byte {
	mac := hmac.New(sha256.New, l.grantKey)
	// No grant has a space, so neither signature can pass for the other.
	mac.Write([]byte("append "))
	mac.Write(data)
	return mac.Sum(nil)
}
