package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/piharness/pi-harness/cmd/pi-harness/internal/local"
	"github.com/piharness/pi-harness/cmd/pi-harness/internal/terminal"
)

// Scripts rely on these statuses.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNeedsPerson = 3
	exitNotVerified = 4
	exitInterrupted = 130
)

// exitError gives an error its exit status. With no cause, all has been said already.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.cause) }
func (e *exitError) Unwrap() error { return e.cause }

func exitWith(status int, cause error) error { return &exitError{status, cause} }

func usagef(format string, args ...any) error {
	return exitWith(exitUsage, fmt.Errorf(format, args...))
}

func hasExitStatus(err error) bool { return errors.As(err, new(*exitError)) }

// explain prints an error and returns the exit status for it.
func (a *app) explain(err error) int {
	if err == nil {
		return 0
	}
	a.out.Status("")
	exit := &exitError{exitFailed, err}
	if errors.As(err, &exit) && exit.cause == nil {
		return exit.status
	}
	message := plainMessage(err)
	switch code := status.Code(err); {
	case hasExitStatus(err):
	case code == codes.Unavailable && a.server != nil:
		exit.status, message = exitUsage, a.server.unreachable(message)
	case code == codes.Unauthenticated:
		exit.status, message = exitUsage, message+"\nSet "+local.TokenVariable+" to a token of the server at "+local.ServerVariable+"."
	case code == codes.InvalidArgument, code == codes.PermissionDenied, code == codes.NotFound, code == codes.AlreadyExists,
		errors.As(err, new(local.ConfigError)):
		exit.status = exitUsage
	}
	a.notes.Block("", terminal.Red.Of(local.ErrorPrefix+message))
	return exit.status
}

// plainMessage is an error's text without gRPC's wrapping.
func plainMessage(err error) string {
	wrapping := regexp.MustCompile(`rpc error: code = \w+ desc = (?:connection error: desc = "(?:transport: )?(?:Error while dialing: )?(.*)")?`)
	return wrapping.ReplaceAllString(err.Error(), "$1")
}

// The causes with which a signal ends a context.
var (
	errInterrupted = errors.New("interrupted")
	errTerminated  = errors.New("terminated")
)

// echoWindow is how long further signals count as the first. Wrappers such as timeout send each one twice.
const echoWindow = time.Second

// interruptible returns a context that Ctrl-C or SIGTERM ends. A later signal ends the process.
func interruptible(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case received := <-signals:
			cancel(map[os.Signal]error{os.Interrupt: errInterrupted, syscall.SIGTERM: errTerminated}[received])
			time.Sleep(echoWindow)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
