package systems

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/piharness/pi-harness/internal/platform/postgres"
)

// StartDBOS starts an application and a Postgres with the same settings as Pi-Harness's, on a Unix socket.
func StartDBOS(ctx context.Context, site *Site) (*System, error) {
	s := &System{Name: "DBOS", site: site}
	return s.ready(s.startDBOS(ctx))
}

func (s *System) startDBOS(ctx context.Context) error {
	dir, err := s.site.NewDir("dbos")
	if err != nil {
		return err
	}
	database, err := postgres.Start(ctx, filepath.Join(dir, "postgres"))
	if err != nil {
		return err
	}
	s.DatabaseURL, s.postgresPid, s.stops = database.URL, database.Pid(), []func(){func() { _ = database.Stop() }}
	databaseURL, err := s.distantDatabase(database.URL)
	if err != nil {
		return err
	}
	p, err := s.spawnAgent("dbos", fmt.Sprintf("%s&pool_max_conns=%d", databaseURL, s.site.DBOSPool))
	s.Submit = poster("http://" + p.Address)
	return err
}

// serveDBOS starts workflows directly, which is faster than through a queue.
func serveDBOS(a *agent, address string) error {
	engine, err := dbos.NewContext(context.Background(), dbos.Config{
		AppName: "bench", ApplicationVersion: "1", DatabaseURL: a.databaseURL, Serializer: plainText{},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	workflow := func(ctx dbos.Context, goal string) (string, error) {
		return a.run(goal, func(name string, step func(context.Context) (string, error)) (string, error) {
			return dbos.RunAsStep(ctx, step, dbos.WithStepName(name))
		})
	}
	dbos.RegisterWorkflow(engine, workflow)
	if err := dbos.Launch(engine); err != nil {
		return err
	}
	return serveGoals(address, func(goal string) (string, error) {
		handle, err := dbos.RunWorkflow(engine, workflow, goal)
		if err != nil {
			return "", err
		}
		return handle.GetResult(dbos.WithHandleTimeout(time.Hour))
	})
}

// plainText spares DBOS the time and the third more bytes of its default, which is JSON in base64.
type plainText struct{}

func (plainText) Name() string { return "text" }

func (plainText) Encode(value any) (*string, error) {
	text, ok := value.(string)
	if !ok {
		return nil, fmt.Errorf("%T is not text", value)
	}
	return &text, nil
}

func (plainText) Decode(text *string) (any, error) {
	if text == nil {
		return "", nil
	}
	return *text, nil
}
