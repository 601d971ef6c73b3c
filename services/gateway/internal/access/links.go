package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// A sign-in link holds a code that can be traded for a session once, so that a link left in a history or a log is worth
// nothing. It is stored as a session is, so any gateway can take it. A code lacks a secret's prefix, so it opens no API.

const (
	linkLife   = 15 * time.Minute
	linkPrefix = "link-"
)

var errSpentLink = refuse.Unauthenticated.Errorf("that link has been used or has expired: run `pi-harness console` for a new one, or enter a token")

// NewLink returns a code that signs in as the token in an Authorization header.
func (g *Guard) NewLink(ctx context.Context, header string) (string, error) {
	token, parent, err := g.signingIn(ctx, header)
	if err != nil {
		return "", err
	}
	link := proto.CloneOf(token)
	link.Id, link.CreateTime = linkPrefix+rand.Text(), timestamppb.Now()
	code := strings.ToLower(rand.Text())
	hash := sha256.Sum256([]byte(code))
	return code, g.put(ctx, link, hash[:], parent)
}

// RedeemLink spends a code, and returns the secret of a new session.
func (g *Guard) RedeemLink(ctx context.Context, code string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	found, err := g.lookUp(ctx, sha256.Sum256([]byte(code)))
	if err != nil && status.Code(err) != codes.NotFound {
		return "", g.outage()
	}
	token, id := g.actingAs(found)
	if !strings.HasPrefix(id, linkPrefix) || time.Since(token.GetCreateTime().AsTime()) > linkLife {
		return "", errSpentLink
	}
	// Of several who try at once, only one deletes it.
	_, err = g.store.DeleteToken(ctx, &checkpointv1.DeleteTokenRequest{Id: id})
	switch status.Code(err) {
	case codes.OK:
		return g.storeSession(ctx, token, found.GetSessionOf())
	case codes.NotFound:
		return "", errSpentLink
	}
	return "", g.outage()
}
