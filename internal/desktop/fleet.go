package desktop

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"sync"
	"time"

	"golang.org/x/image/draw"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	piharness "github.com/piharness/pi-harness/clients/go"
	"github.com/piharness/pi-harness/internal/desktop/jsonrpc"
	"github.com/piharness/pi-harness/internal/desktop/tools"
	"github.com/piharness/pi-harness/internal/tools/policy"
	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	// The fleet gives up on a desktop after 15 seconds of silence.
	heartbeat   = 3 * time.Second
	answerLimit = 15 * time.Second
	retryEvery  = 500 * time.Millisecond
	// maxPicture keeps an answer within one NATS message.
	maxPicture = 800 << 10
	// maxShown leaves room for a note in what a model is shown.
	maxShown = tool.MaxBytes - 256
)

// member serves a fleet. A call does not depend on the stream that brought it, so it survives its gateway.
type member struct {
	*daemon
	gateway harnessv1.DesktopServiceClient
	calls   sync.WaitGroup
	// cancels holds a context.CancelFunc for each request in progress, by id.
	cancels sync.Map
}

func (d *daemon) openFleet() (func(context.Context), error) {
	if d.Fleet.Server == "" {
		return nil, nil
	}
	token, err := d.Token(d.Fleet.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("fleet: %w", err)
	}
	client, err := piharness.Dial(d.Fleet.Server, token)
	if err != nil {
		return nil, fmt.Errorf("fleet: %w", err)
	}
	m := &member{daemon: d, gateway: client.Desktops}
	m.fleetState.Store(new("joining"))
	return func(ctx context.Context) {
		defer func() { _ = client.Close() }()
		defer m.calls.Wait()
		m.stay(ctx)
	}, nil
}

func (m *member) stay(ctx context.Context) {
	for {
		ended := status.Convert(m.attach(ctx))
		switch {
		case ctx.Err() != nil:
			return
		case ended.Code() == codes.Unauthenticated || ended.Code() == codes.PermissionDenied || ended.Code() == codes.FailedPrecondition:
			m.report("left: " + ended.Message())
			return
		}
		m.report("joining: " + ended.Message())
		time.Sleep(retryEvery)
	}
}

func (m *member) report(state string) {
	if *m.fleetState.Swap(&state) != state {
		m.log.Info("fleet", "server", m.Fleet.Server, "state", state)
	}
}

func (m *member) attach(ctx context.Context) error {
	requests, err := m.gateway.AttachDesktop(ctx, &harnessv1.AttachDesktopRequest{})
	for err == nil {
		var request *harnessv1.DesktopRequest
		request, err = requests.Recv()
		switch {
		case err != nil:
		case request.Kind == nil:
			m.report("joined")
		case request.GetCancel():
			if cancel, running := m.cancels.Load(request.Id); running {
				cancel.(context.CancelFunc)()
			}
		default:
			ctx, cancel := context.WithCancel(ctx)
			m.cancels.Store(request.Id, cancel)
			m.calls.Go(func() {
				defer m.cancels.Delete(request.Id)
				defer cancel()
				m.serve(ctx, request)
			})
		}
	}
	return err
}

func (m *member) serve(ctx context.Context, request *harnessv1.DesktopRequest) {
	done := make(chan *harnessv1.DesktopAnswer, 1)
	go func() { done <- m.answer(ctx, request.GetCall()) }()
	for {
		select {
		case <-time.After(heartbeat):
			m.send(ctx, &harnessv1.DesktopAnswer{Id: request.Id, Working: true}, heartbeat)
		case answer := <-done:
			answer.Id = request.Id
			m.send(ctx, answer, answerLimit)
			return
		}
	}
}

// send tries until it is too late. Once ctx has ended it tries only briefly, so that the daemon can stop.
func (m *member) send(ctx context.Context, answer *harnessv1.DesktopAnswer, limit time.Duration) {
	sending, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	for ; sending.Err() == nil; time.Sleep(retryEvery) {
		if _, err := m.gateway.AnswerDesktop(sending, answer, grpc.WaitForReady(true)); err == nil {
			return
		}
	}
	m.log.Warn("an answer did not reach the fleet")
}

// answer runs a call, or with none lists the tools.
func (m *member) answer(ctx context.Context, call *harnessv1.DesktopCall) *harnessv1.DesktopAnswer {
	answer := &harnessv1.DesktopAnswer{}
	if call == nil {
		for _, spec := range m.offered() {
			answer.Tools = append(answer.Tools, &harnessv1.DesktopTool{Spec: spec, Unattended: policy.Lists(m.Fleet.Unattended, tools.Method(spec.Name))})
		}
		return answer
	}
	method := tools.Method(call.Tool)
	from := caller{Peer: "fleet", Agent: call.Agent, Priority: call.Priority, Task: call.TaskId, CallID: call.CallId}
	result, failure := m.call(ctx, from, method, call.Arguments, func(string) {})
	switch {
	case failure != nil:
		answer.IsError, answer.Output = true, tool.Clean(failure.Message)
		answer.OutcomeUnknown = m.tools.ByMethod[method].Acts && (failure.Code == jsonrpc.Cancelled || failure.Code == jsonrpc.InternalError)
	case len(result.Images) > 0:
		var err error
		answer.Image, err = shrink(result.Images[0].Data)
		if err != nil {
			answer.IsError, answer.Output = true, "the picture is damaged: "+err.Error()
		}
	case len(result.Output) > maxShown:
		answer.Output = tool.WithNotes(tool.Head(result.Output, maxShown),
			fmt.Sprintf("This is the start of %d bytes. Ask for less at a time, with offset and length where the tool has them.", len(result.Output)))
	default:
		answer.Output = result.Output
	}
	return answer
}

func shrink(data []byte) ([]byte, error) {
	if len(data) <= maxPicture {
		return data, nil
	}
	whole, err := png.Decode(bytes.NewReader(data))
	for side := 2000; err == nil && len(data) > maxPicture; side = side * 3 / 4 {
		size := whole.Bounds().Size()
		if longest := max(size.X, size.Y); longest > side {
			size = size.Mul(side).Div(longest)
		}
		small := image.NewRGBA(image.Rectangle{Max: size})
		draw.BiLinear.Scale(small, small.Rect, whole, whole.Bounds(), draw.Src, nil)
		var encoded bytes.Buffer
		err = jpeg.Encode(&encoded, small, nil)
		data = encoded.Bytes()
	}
	return data, err
}
