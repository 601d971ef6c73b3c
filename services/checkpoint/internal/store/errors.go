package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxName bounds ids and names, which go into indexes.
const maxName = 512

// IsOutage reports whether an error from Postgres may pass by itself.
func IsOutage(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection, rollback, resources, operator, system; a standby after a failover; a lock timeout.
		return slices.ContainsFunc([]string{"08", "40", "53", "57", "58", "25006", "25P03", "55P03"}, func(prefix string) bool {
			return strings.HasPrefix(refusal.Code, prefix)
		})
	}
	_, unreadable := errors.AsType[pgx.ScanArgError](err)
	return err != nil && !unreadable && !errors.Is(err, ErrUnknownSchema)
}

// lostRace reports whether the transaction was rolled back because of another, and can be repeated at once.
func lostRace(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (refusal.Code == "40P01" || refusal.Code == "40001" || refusal.Code == "23505")
}

func isMissingReference(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == "23503"
}

// asStatus is the one place where the database's errors become gRPC's.
func asStatus(ctx context.Context, err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case connecting || IsOutage(err):
		return status.Errorf(codes.Unavailable, "Postgres is unavailable: %v", err)
	case refused && (strings.HasPrefix(refusal.Code, "22") || strings.HasPrefix(refusal.Code, "54")):
		return invalid("the request cannot be stored: %s", refusal.Message)
	}
	return status.Errorf(codes.Internal, "Postgres: %v", err)
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func noSuchTask(id string) error { return status.Errorf(codes.NotFound, "there is no task %.80q", id) }

// checkNames takes pairs of a field's name and its value.
func checkNames(pairs ...string) error {
	for pair := range slices.Chunk(pairs, 2) {
		if name := pair[1]; name == "" || len(name) > maxName || strings.ContainsRune(name, 0) {
			return invalid("%s must have 1 to %d bytes and no NUL", pair[0], maxName)
		}
	}
	return nil
}
