package allinone

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/scripted"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

func TestAServerThatHasRunATaskLeavesNoGoroutineWhenItStops(t *testing.T) {
	model, err := scripted.Start(scripted.Steps(scripted.Bash("touch made"), scripted.Text("Done.")))
	require.NoError(t, err)
	harness, err := config.Parse("harness.yaml", []byte(model.Config(scripted.Chat)))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	home := local.Home(t.TempDir())
	require.NoError(t, home.Create())

	ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute)
	defer stop()
	var task *harnessv1.Task
	server := Server{Home: home, Harness: harness, Listener: listener, Log: slog.New(slog.DiscardHandler), Ready: func(record local.Record) {
		defer stop()
		client, err := piharness.Dial("http://"+record.Address, record.Token)
		require.NoError(t, err)
		defer client.Close()
		task, err = client.Submit(ctx, &harnessv1.TaskSpec{Goal: "Make a file.", Pipeline: "solo", Acceptance: []string{"test -f made"}})
		require.NoError(t, err)
		task, err = client.Wait(ctx, task.GetId())
		require.NoError(t, err)
	}}
	require.NoError(t, server.Run(ctx))
	require.True(t, task.GetResult().GetVerified(), task.GetFailure())
	model.Close()
	goleak.VerifyNone(t)
}
