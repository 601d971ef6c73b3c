package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// A browser holds a session and not the token that signed in, so that signing out ends it for every tab and every copy.
// A session is a stored token that acts as the one it was made from.

// sessionLife is a long working day.
const sessionLife = 12 * time.Hour

const personPrefix = "person:"

// BeginSession returns the secret of a new session for the token in an Authorization header.
func (g *Guard) BeginSession(ctx context.Context, header string) (string, error) {
	token, parent, err := g.signingIn(ctx, header)
	if err != nil {
		return "", err
	}
	return g.storeSession(ctx, token, parent)
}

// signingIn returns the token in an Authorization header, and the name by which its sessions refer to it.
func (g *Guard) signingIn(ctx context.Context, header string) (token *harnessv1.Token, parent string, err error) {
	caller, err := g.find(ctx, header)
	switch {
	case err != nil:
		return nil, "", err
	case caller.session != "":
		return nil, "", refuse.Forbidden.Errorf("a session cannot begin another: sign in with a token")
	case IsOperator(caller.token):
		return caller.token, g.operatorAsParent(), nil
	}
	return caller.token, caller.token.GetId(), nil
}

// AdmitPeople takes the sessions of people who signed in under these rules, and under no others, so that changing
// who gets which role takes effect at once. Call it before the guard is used.
func (g *Guard) AdmitPeople(rules string) { g.peoplesRules = rules }

// BeginPersonsSession returns the secret of a new session, with the name, tenant and role in as, for a person whom a
// provider knows by subject. No token is stored for the person.
func (g *Guard) BeginPersonsSession(ctx context.Context, subject string, as *harnessv1.Token) (string, error) {
	return g.storeSession(ctx, as, fmt.Sprintf("%s%s:%.8x", personPrefix, g.peoplesRules, sha256.Sum256([]byte(subject))))
}

func (g *Guard) storeSession(ctx context.Context, as *harnessv1.Token, parent string) (string, error) {
	session := proto.CloneOf(as)
	session.Id = "session-" + rand.Text()
	end := time.Now().Add(sessionLife)
	if session.GetExpireTime() == nil || end.Before(session.GetExpireTime().AsTime()) {
		session.ExpireTime = timestamppb.New(end)
	}
	secret, hash := NewSecret()
	return secret, g.put(ctx, session, hash, parent)
}

func (g *Guard) put(ctx context.Context, token *harnessv1.Token, hash []byte, parent string) error {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	_, err := g.store.PutToken(ctx, &checkpointv1.PutTokenRequest{Token: token, Hash: hash, SessionOf: parent})
	switch status.Code(err) {
	case codes.OK:
		return nil
	case codes.NotFound:
		return errUnknownToken
	}
	return g.outage()
}

// EndSession ends the session in an Authorization header. It leaves a token alone.
func (g *Guard) EndSession(ctx context.Context, header string) error {
	caller, err := g.find(ctx, header)
	if err != nil || caller.session == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	if _, err := g.store.DeleteToken(ctx, &checkpointv1.DeleteTokenRequest{Id: caller.session}); err != nil && status.Code(err) != codes.NotFound {
		return g.outage()
	}
	g.Forget(caller.session)
	return nil
}

// operatorAsParent changes with the server's admin token, which is not stored, so that replacing it ends its sessions.
// The store knows a parent that it does not hold by the colon.
func (g *Guard) operatorAsParent() string { return fmt.Sprintf("%s:%.8x", operatorID, g.operator) }

// actingAs returns the token that a stored one acts as, and its own id if it is a session.
func (g *Guard) actingAs(found *checkpointv1.FindTokenResponse) (token *harnessv1.Token, session string) {
	token, parent := found.GetToken(), found.GetSessionOf()
	if parent == "" {
		return token, ""
	}
	session, token.Id = token.GetId(), parent
	switch {
	case parent == g.operatorAsParent():
		token.Id = operatorID
	case strings.HasPrefix(parent, personPrefix+g.peoplesRules+":"):
	case strings.Contains(parent, ":"):
		// The admin token or the rules for people have changed since it began.
		return nil, ""
	}
	return token, session
}
