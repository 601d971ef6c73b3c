package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/piharness/pi-harness/proto/piharness/checkpoint/v1"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

var errNoSuchToken = status.Error(codes.NotFound, "there is no such token")

// PutToken stores a new token. It never replaces one.
func (s *Store) PutToken(ctx context.Context, request *checkpointv1.PutTokenRequest) (*checkpointv1.PutTokenResponse, error) {
	token := request.Token
	if err := checkNames("the token's id", token.GetId()); err != nil {
		return nil, err
	}
	data, err := proto.Marshal(token)
	if err != nil || len(request.Hash) == 0 {
		return nil, invalid("a token needs a hash and names in UTF-8")
	}
	stored, err := s.pool.Exec(ctx, `
		INSERT INTO tokens (id, hash, tenant, token) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET id = tokens.id WHERE tokens.hash = excluded.hash`, token.Id, request.Hash, token.Tenant, data)
	if lostRace(err) || err == nil && stored.RowsAffected() == 0 {
		return nil, status.Error(codes.AlreadyExists, "another token has this id or this secret")
	} else if err != nil {
		return nil, asStatus(ctx, err)
	}
	return new(checkpointv1.PutTokenResponse), nil
}

// FindToken returns the token with a hash, or NOT_FOUND.
func (s *Store) FindToken(ctx context.Context, request *checkpointv1.FindTokenRequest) (*checkpointv1.FindTokenResponse, error) {
	rows, _ := s.pool.Query(ctx, `SELECT token FROM tokens WHERE hash = $1`, request.Hash)
	token, err := pgx.CollectOneRow(rows, scanToken)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, errNoSuchToken
	} else if err != nil {
		return nil, asStatus(ctx, err)
	}
	return &checkpointv1.FindTokenResponse{Token: token}, nil
}

// ListTokens returns tokens, oldest first.
func (s *Store) ListTokens(ctx context.Context, request *checkpointv1.ListTokensRequest) (*checkpointv1.ListTokensResponse, error) {
	rows, _ := s.pool.Query(ctx, `SELECT token FROM tokens WHERE $1 IN ('', tenant) ORDER BY created_at, id`, request.Tenant)
	tokens, err := pgx.CollectRows(rows, scanToken)
	if err != nil {
		return nil, asStatus(ctx, err)
	}
	return &checkpointv1.ListTokensResponse{Tokens: tokens}, nil
}

// DeleteToken removes a token, or returns NOT_FOUND.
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

func scanToken(row pgx.CollectableRow) (*harnessv1.Token, error) {
	var data []byte
	if err := row.Scan(&data); err != nil {
		return nil, err
	}
	token := new(harnessv1.Token)
	if proto.Unmarshal(data, token) != nil {
		return nil, errDamaged
	}
	return token, nil
}
