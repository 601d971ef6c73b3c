package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/piharness/pi-harness/internal/core/config"
	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	maxErrorBytes = 64 << 10
	// Each token comes in an event of a few hundred bytes.
	maxStreamBytes = 256 << 20
	// A reply has to fit in one event of the journal.
	maxReplyBytes = 4 << 20
	// How long to wait after a stream's last event for the end of the response, which frees the connection for reuse.
	drainTime = 250 * time.Millisecond
)

var errSilent = errors.New("silent")

// Ask sends the conversation once and returns the whole reply, which it does not append. onDelta, which may
// be nil, sees the text as it arrives. If ctx ends the error is ctx's; any other is a *failure.Error.
// Either is wrapped in an *Incomplete if the provider may bill the request.
func (c *Conversation) Ask(ctx context.Context, onDelta func(text, reasoning string)) (*harnessv1.ModelReply, error) {
	e := c.endpoint
	closedFor, err := e.gate.enter(ctx, c.settings.Model)
	if err != nil {
		return nil, err
	}
	if closedFor > 0 {
		limited := e.fail(failure.Transient, failure.ModelRateLimited, "asked for a pause that lasts another %s", closedFor.Round(time.Second))
		limited.RetryAfter = closedFor
		return nil, limited
	}
	defer e.gate.leave()

	start := time.Now()
	x := &exchange{Conversation: c, decoder: e.protocol.decoder()}
	d, err := x.run(ctx, func(text, reasoning string) {
		if onDelta != nil && (text != "" || reasoning != "") {
			onDelta(validText(text), validText(reasoning))
		}
	})
	if err != nil {
		return nil, x.counted(cmp.Or(ctx.Err(), err))
	}
	reply, err := c.finish(d)
	if err != nil {
		return nil, err
	}
	reply.Duration = durationpb.New(time.Since(start))
	return reply, nil
}

// An exchange is one request and its response.
type exchange struct {
	*Conversation
	decoder decoder
	// sent is set once the provider has the whole request.
	sent atomic.Bool
	// turnedAway is set if the provider answered with an error that it does not charge for by itself.
	turnedAway bool
}

func (x *exchange) run(ctx context.Context, onDelta func(text, reasoning string)) (*decoded, error) {
	e := x.endpoint
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := cmp.Or(e.IdleTimeout, config.DefaultIdleTimeout)
	idle := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer idle.Stop()
	silent := func() error {
		return e.fail(failure.Transient, failure.ModelUnavailable, "sent nothing for %s; if it is only slow, raise its idle_timeout", patience)
	}

	trace := &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) { x.sent.Store(info.Err == nil) }}
	response, err := x.transport.RoundTrip(x.request().WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil {
		if errors.Is(context.Cause(ctx), errSilent) {
			return nil, silent()
		}
		return nil, e.unreachable(err)
	}
	defer func() { _ = response.Body.Close() }()
	x.sent.Store(true)
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
		return nil, x.refused(parseError(response.StatusCode, body), response.Header)
	}

	stream := io.LimitReader(watchedReader{response.Body, func() { idle.Reset(patience) }}, maxStreamBytes)
	err = readEvents(stream, func(data []byte) (bool, error) { return x.decoder.event(data, onDelta) })
	if refusal, ok := errors.AsType[*providerError](err); ok {
		return nil, x.refused(refusal, nil)
	}
	switch {
	case errors.Is(err, errNotEvents):
		x.turnedAway = true
		return nil, e.fail(failure.Fatal, failure.Configuration, "did not answer with an event stream; check its base_url and api in harness.yaml")
	case err != nil && errors.Is(context.Cause(ctx), errSilent):
		return nil, silent()
	case err != nil:
		return nil, e.fail(failure.Transient, failure.ModelUnavailable, "broke off its reply: %s", e.quote(err.Error()))
	}
	idle.Reset(drainTime)
	_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes)
	d := x.decoder.reply()
	if d == nil {
		return nil, e.fail(failure.Transient, failure.ModelUnavailable, "ended its stream before the reply was complete")
	}
	return d, nil
}

func (x *exchange) refused(p *providerError, header http.Header) error {
	// A call that the server could not parse was still generated.
	x.turnedAway = !saysBadSample(p.message + p.codes)
	return x.endpoint.refused(p, header)
}

// counted adds what the failed exchange may have cost to its error.
func (x *exchange) counted(err error) error {
	p := x.decoder.progress()
	began := p.output > 0 || PromptTokens(p.usage) > 0
	if !began && (x.turnedAway || !x.sent.Load()) {
		return err
	}
	incomplete := &Incomplete{Err: err, Usage: x.estimatedUsage(p.usage, p.output)}
	if len(p.text) <= maxReplyBytes {
		incomplete.Text = validText(p.text)
	}
	return incomplete
}

func (c *Conversation) request() *http.Request {
	// The request lets go of each piece once it is sent.
	body := &requestBody{c.pieces()}
	request := &http.Request{
		Method: http.MethodPost, URL: c.endpoint.url, Header: c.endpoint.header,
		Body: body, GetBody: func() (io.ReadCloser, error) { return &requestBody{c.pieces()}, nil },
	}
	for _, piece := range body.Buffers {
		request.ContentLength += int64(len(piece))
	}
	return request
}

// A watchedReader reports each sign of life.
type watchedReader struct {
	io.Reader
	alive func()
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.alive()
	return r.Reader.Read(p)
}

// finish makes a reply that holds the same promises whichever provider sent it.
func (c *Conversation) finish(d *decoded) (*harnessv1.ModelReply, error) {
	e := c.endpoint
	msg := &harnessv1.Message{Role: harnessv1.Role_ROLE_ASSISTANT, Text: validText(d.text), Reasoning: validText(d.reasoning), ToolUses: d.calls}
	size := len(d.text) + len(d.reasoning) + len(d.replay)
	seen := make(map[string]bool, len(d.calls))
	for i, use := range d.calls {
		use.Id, use.Name, use.Arguments = validText(use.Id), validText(cmp.Or(c.toolNames[use.Name], use.Name)), validText(use.Arguments)
		if blank(use.Arguments) {
			use.Arguments = "{}"
		}
		for n := i; use.Id == "" || seen[use.Id]; n++ {
			use.Id = fmt.Sprintf("call_%d_%d", c.callCount(), n)
		}
		seen[use.Id] = true
		size += len(use.Id) + len(use.Name) + len(use.Arguments)
	}
	u := c.replyUsage(d.usage, msg)
	if size > maxReplyBytes {
		return nil, &Incomplete{Err: e.fail(failure.Logic, failure.ModelRejected, "sent a reply of more than 4 MiB; lower its max_output_tokens"), Usage: u}
	}
	if len(d.replay) > 0 {
		msg.ProviderData = &harnessv1.ProviderData{Api: c.settings.Api, Model: c.settings.Model, Data: d.replay}
	}

	if d.stop == stopLength && size == 0 && PromptTokens(u)*100 >= c.settings.ContextWindow*99 {
		return nil, &Incomplete{Err: e.overflow("it had no room to reply"), Usage: u}
	}
	switch {
	case d.stop == stopUnknown && u.OutputTokens >= c.settings.MaxOutputTokens:
		d.stop = stopLength
	// Some servers finish a reply that has calls with a plain stop.
	case (d.stop == stopEnd || d.stop == stopUnknown) && len(d.calls) > 0:
		d.stop = stopToolUse
	case d.stop == stopUnknown:
		d.stop = stopEnd
	case d.stop == stopToolUse && len(d.calls) == 0:
		d.stop = stopMalformed
	}
	u.Steps = 1
	return &harnessv1.ModelReply{Message: msg, StopReason: d.stop, StopDetails: e.quote(d.stopDetails), Usage: u}, nil
}
