package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// maxSessions is how many of a token's newest sessions are kept.
	maxSessions   = 100
	maxPageTokens = 1000
)

const tokenColumns = `token, last_used_at, coalesce(session_of, '')`

var errNoSuchToken = status.Error(codes.NotFound, "there is no such token")

// PutToken stores a new token. It never replaces one. A session of a token that has been deleted gets NOT_FOUND,
// unless that token's id has a colon, which marks one that is not kept here.
func (s *Store) PutToken(ctx context.Context, request *checkpointv1.PutTokenRequest) (*checkpointv1.PutTokenResponse, error) {
	token := request.Token
	if err := checkNames("the token's id", token.GetId()); err != nil {
		return nil, err
	}
	data, err := proto.Marshal(token)
	if err != nil || len(request.Hash) == 0 {
		return nil, invalid("a token needs a hash and names in UTF-8")
	}
	parent := orNil(request.SessionOf)
	if strings.Contains(request.SessionOf, ":") {
		parent = nil
	}
	stored, err := s.pool.Exec(ctx, `
		WITH oldest AS (
			DELETE FROM tokens WHERE id IN (SELECT id FROM tokens WHERE session_of = $5 AND id <> $1 ORDER BY created_at DESC OFFSET $7))
		INSERT INTO tokens (id, hash, tenant, token, session_of, parent) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET id = tokens.id WHERE tokens.hash = excluded.hash`,
		token.Id, request.Hash, token.Tenant, data, orNil(request.SessionOf), parent, maxSessions-1)
	switch {
	case lostRace(err) || err == nil && stored.RowsAffected() == 0:
		return nil, status.Error(codes.AlreadyExists, "another token has this id or this secret")
	case isMissingReference(err):
		return nil, errNoSuchToken
	case err != nil:
		return nil, asStatus(ctx, err)
	}
	return new(checkpointv1.PutTokenResponse), nil
}

// FindToken returns the token with a hash, or NOT_FOUND. At most once a minute, it notes that the token was used.
func (s *Store) FindToken(ctx context.Context, request *checkpointv1.FindTokenRequest) (*checkpointv1.FindTokenResponse, error) {
	const find = `SELECT ` + tokenColumns + ` FROM tokens WHERE hash = $1`
	rows, _ := s.pool.Query(ctx, `
		WITH used AS (
			UPDATE tokens SET last_used_at = now() WHERE id = (
				SELECT id FROM tokens
				WHERE id = (SELECT coalesce(parent, id) FROM tokens WHERE hash = $1) AND (last_used_at > now() - interval '1 minute') IS NOT TRUE
				FOR NO KEY UPDATE SKIP LOCKED))
		`+find, request.Hash)
	found, err := pgx.CollectOneRow(rows, scanToken)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		// A database that cannot be written must still let people in, to see what is wrong.
		rows, _ = s.pool.Query(ctx, find, request.Hash)
		found, err = pgx.CollectOneRow(rows, scanToken)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, errNoSuchToken
	}
	return found, asStatus(ctx, err)
}

// ListTokens returns a page of tokens in the order of their ids, and no sessions.
func (s *Store) ListTokens(ctx context.Context, request *checkpointv1.ListTokensRequest) (*checkpointv1.ListTokensResponse, error) {
	size := min(int(request.PageSize), maxPageTokens)
	if size <= 0 {
		size = maxPageTokens
	}
	rows, _ := s.pool.Query(ctx, `
		SELECT `+tokenColumns+` FROM tokens WHERE $1 IN ('', tenant) AND session_of IS NULL AND id COLLATE "C" >= $2
		ORDER BY id COLLATE "C" LIMIT $3`, request.Tenant, request.FromId, size+1)
	found, err := pgx.CollectRows(rows, scanToken)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	page, bytes := new(checkpointv1.ListTokensResponse), 0
	for _, one := range found {
		if len(page.Tokens) == size || bytes > maxPageBytes {
			page.NextId = one.Token.Id
			break
		}
		page.Tokens, bytes = append(page.Tokens, one.Token), bytes+proto.Size(one.Token)
	}
	return page, nil
}

// DeleteToken removes a token and its sessions, or returns NOT_FOUND.
func (s *Store) DeleteToken(ctx context.Context, request *checkpointv1.DeleteTokenRequest) (*checkpointv1.DeleteTokenResponse, error) {
	deleted, err := s.pool.Exec(ctx, `DELETE FROM tokens WHERE id = $2 AND $1 IN ('', tenant)`, request.Tenant, request.Id)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	if deleted.RowsAffected() == 0 {
		return nil, errNoSuchToken
	}
	return new(checkpointv1.DeleteTokenResponse), nil
}

func scanToken(row pgx.CollectableRow) (*checkpointv1.FindTokenResponse, error) {
	var data []byte
	var lastUse *time.Time
	found := &checkpointv1.FindTokenResponse{Token: new(harnessv1.Token)}
	if err := row.Scan(&data, &lastUse, &found.SessionOf); err != nil {
		return nil, err
	}
	if proto.Unmarshal(data, found.Token) != nil {
		return nil, errDamaged
	}
	if lastUse != nil {
		found.Token.LastUseTime = timestamppb.New(*lastUse)
	}
	return found, nil
}
