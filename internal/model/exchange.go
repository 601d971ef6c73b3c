package model

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/piharness/pi-harness/internal/core/failure"
)

const (
	maxErrorBytes = 64 << 10
	// Each token comes in an event of a few hundred bytes.
	maxStreamBytes = 256 << 20
	// How long to wait after a stream's last event for the end of the response, which frees the connection for reuse.
	drainTime = 250 * time.Millisecond
)

var errSilent = errors.New("silent")

// An exchange is one request and its response.
type exchange struct {
	*Conversation
	// endpoint is the conversation's, with this request's credentials.
	endpoint *endpoint
	decoder  decoder
	mayAdapt bool
	// forwarded is set when the request is another program's, and takes the place of the conversation's own.
	forwarded *forwarded
	// sent is set once the provider has the whole request.
	sent atomic.Bool
	// turnedAway is set if the provider answered with an error that it does not charge for by itself.
	turnedAway bool
}

func (x *exchange) run(ctx context.Context, onDelta func(text, reasoning string)) (*decoded, error) {
	request := x.request()
	if x.endpoint.credentials != nil {
		signed, err := x.endpoint.signedIn(ctx, request, x.body())
		if err != nil {
			return nil, err
		}
		x.endpoint = signed
	}
	e := x.endpoint
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := time.AfterFunc(e.IdleTimeout, func() { cancel(errSilent) })
	defer idle.Stop()
	silent := func() error {
		return e.fail(failure.Transient, failure.ModelUnavailable, "sent nothing for %s; if it is only slow, raise its idle_timeout", e.IdleTimeout)
	}

	trace := &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) { x.sent.Store(info.Err == nil) }}
	response, err := x.registry.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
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
		refusal := parseError(response.StatusCode, body)
		if x.mayAdapt && (e.forgetRefusedKey(refusal) || x.forwarded == nil && x.adapt(refusal)) {
			return nil, errAskAgain
		}
		if x.forwarded != nil {
			x.forwarded.refusal = &RawReply{Status: response.StatusCode, ContentType: response.Header.Get("Content-Type"), Body: []byte(e.hideSecrets(string(body)))}
		}
		return nil, x.refused(refusal, response.Header)
	}

	stream := io.LimitReader(watchedReader{response.Body, func() { idle.Reset(e.IdleTimeout) }}, maxStreamBytes)
	handle := func(data []byte) (bool, error) { return x.decoder.event(data, onDelta) }
	switch {
	case x.forwarded != nil:
		err = x.forwarded.read(x, response, stream, handle)
	case e.invokesBedrock():
		err = readBedrockEvents(stream, handle)
	default:
		err = readEvents(stream, handle)
	}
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
	if x.forwarded != nil && x.forwarded.Kind == TokenCount {
		return &decoded{}, nil
	}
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

func (x *exchange) body() net.Buffers {
	if x.forwarded != nil {
		return net.Buffers{x.forwarded.body}
	}
	return x.pieces()
}

func (x *exchange) request() *http.Request {
	// The request lets go of each piece once it is sent.
	body := &requestBody{x.body()}
	request := &http.Request{
		Method: http.MethodPost, URL: x.endpoint.url, Header: x.endpoint.header,
		Body: body, GetBody: func() (io.ReadCloser, error) { return &requestBody{x.body()}, nil },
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
