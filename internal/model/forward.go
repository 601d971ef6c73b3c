package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/internal/core/config"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// RawRequest is a model request as another program wrote it. Nothing in it is trusted but Granted and Cached.
type RawRequest struct {
	// Path includes the query.
	Path   string
	Header http.Header
	Body   []byte
	// Granted lists what the request may have the provider do, by the names in Inspection.Hosted.
	Granted []string
	// Cached is how many tokens the provider's prompt cache is thought to hold. Only estimates use it.
	Cached int64
}

// RawReply is a provider's whole response, to be handed to the program that asked.
type RawReply struct {
	Status      int
	ContentType string
	Body        []byte
	// Reply is what Body says, with its price. It is nil for a token count and for a refusal.
	Reply *harnessv1.ModelReply
}

// Forward sends req to the named model, unchanged but for the key and the model's name, and reads the whole response.
// Its errors and onDelta are as for Ask. When the provider answers with an HTTP error, Forward returns that response too.
func (r *Registry) Forward(ctx context.Context, model string, req RawRequest, onDelta func(text, reasoning string)) (*RawReply, error) {
	in, err := Inspect(req)
	if err != nil {
		return nil, err
	}
	if refused := slices.DeleteFunc(slices.Clone(in.Hosted), func(name string) bool { return slices.Contains(req.Granted, name) }); len(refused) > 0 {
		return nil, rejected("the request asks the provider for %.200q, which this agent has not been granted", strings.Join(refused, ", "))
	}
	e, err := r.endpointSpeaking(model, in.API)
	if err != nil {
		return nil, err
	}
	f := &forwarded{Inspection: in}
	if err := f.address(e, req); err != nil {
		return nil, err
	}
	// An empty conversation of the request's size sends it and prices it.
	c := newConversation(e, e.settings(), "", nil, "")
	c.registry, c.Cached, c.forwardedTokens = r, req.Cached, rawTokens(req.Body)
	reply, err := c.ask(ctx, f, onDelta)
	if incomplete, ok := errors.AsType[*Incomplete](err); ok && in.Kind == TokenCount {
		err = incomplete.Err
	}
	if err != nil {
		return f.refusal, err
	}
	raw := &RawReply{Status: http.StatusOK, ContentType: f.contentType, Body: f.received.Bytes()}
	if in.Kind != TokenCount {
		// The client sends its own reasoning back.
		reply.Message.ProviderData = nil
		raw.Reply = reply
	}
	return raw, nil
}

// rawTokens guesses a request's size. A long run of base64 is taken for an image, whose bytes are no tokens.
func rawTokens(body []byte) (tokens int64) {
	for field := range bytes.SplitSeq(body, []byte(`"`)) {
		if len(field) > 4*imageTokens && !bytes.ContainsAny(field, ` \`) {
			tokens += imageTokens
		} else {
			tokens += int64(len(field)) / 4
		}
	}
	return max(tokens, 1)
}

// forwarded is a request on its way to a provider, and what has come back.
type forwarded struct {
	*Inspection
	body []byte

	contentType string
	received    bytes.Buffer
	refusal     *RawReply
}

// passedHeaders is a list of what is allowed, because gateways take an account, or an address for the key, from headers.
var passedHeaders = regexp.MustCompile(`(?i)^(anthropic-(beta|version)|openai-beta|user-agent|originator|(session|thread)[-_]id|` +
	`x-(app|client-request-id|goog-api-client|scripted-session|(claude-code|codex|openai-internal-codex|opencode|session|stainless)-.*))$`)

// address makes the body, and points e, which is this request's own, at the operation that req asks for.
func (f *forwarded) address(e *endpoint, req RawRequest) error {
	body, err := readMembers(req.Body)
	if err != nil {
		return rejected("the request's body cannot be forwarded: %v", err)
	}
	for name, values := range req.Header {
		if passedHeaders.MatchString(name) {
			e.header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
		}
	}
	for name, value := range e.Headers {
		if strings.EqualFold(name, "Anthropic-Beta") {
			value = strings.Join(append([]string{value}, req.Header.Values(name)...), ",")
		}
		e.header.Set(name, strings.TrimSpace(value))
	}
	if !f.Stream {
		e.header.Set("Accept", "application/json")
	}

	path, query, _ := strings.Cut(req.Path, "?")
	switch {
	case e.API == config.Gemini:
		body = body.without("model")
		e.replacePathEnd(":streamGenerateContent", path[strings.LastIndex(path, ":"):])
		if !f.Stream {
			e.url.RawQuery = strings.TrimSuffix(strings.TrimSuffix(e.url.RawQuery, "alt=sse"), "&")
		}
	case e.invokesBedrock(), e.Provider == config.Vertex && e.API == config.AnthropicMessages:
		if f.Kind == TokenCount {
			return rejected("tokens are not counted for a model on %s", e.Provider)
		}
		body = f.addressCloud(e, body)
	default:
		body = body.with("model", e.wireModel())
		for _, operation := range []string{"/compact", "/input_tokens", "/count_tokens"} {
			if strings.HasSuffix(path, operation) {
				e.url.Path += operation
			}
		}
		if query == "beta=true" {
			e.url.RawQuery = strings.TrimPrefix(e.url.RawQuery+"&"+query, "&")
		}
	}
	f.body = body.encode()
	return nil
}

// addressCloud is for Claude on Bedrock and Vertex, which want the model in the path and the version in the body.
func (f *forwarded) addressCloud(e *endpoint, body members) members {
	body = body.without("model")
	if !f.Stream {
		e.replacePathEnd(":streamRawPredict", ":rawPredict")
		e.replacePathEnd("/invoke-with-response-stream", "/invoke")
	}
	if e.Provider == config.Vertex {
		return body.with("anthropic_version", "vertex-2023-10-16")
	}
	betas := strings.FieldsFunc(strings.Join(e.header.Values("Anthropic-Beta"), ","), func(r rune) bool { return r == ',' || r == ' ' })
	if len(betas) > 0 {
		body = body.with("anthropic_beta", betas)
	}
	e.header.Del("Anthropic-Beta")
	e.header.Del("Anthropic-Version")
	return body.without("stream").with("anthropic_version", "bedrock-2023-05-31")
}

func (e *endpoint) replacePathEnd(from, to string) {
	for _, path := range []*string{&e.url.Path, &e.url.RawPath} {
		if start, ok := strings.CutSuffix(*path, from); ok {
			*path = start + to
		}
	}
}

// read gives the response to the decoder and keeps it for the client.
func (f *forwarded) read(x *exchange, response *http.Response, body io.Reader, handle func(data []byte) (last bool, err error)) error {
	f.contentType = response.Header.Get("Content-Type")
	switch {
	case !f.Stream:
		if _, err := f.received.ReadFrom(body); err != nil || f.Kind == TokenCount {
			return err
		}
		return x.decoder.whole(f.received.Bytes())
	case x.endpoint.invokesBedrock():
		// The client expects Anthropic's own framing.
		f.contentType = "text/event-stream"
		return readBedrockEvents(body, func(data []byte) (bool, error) {
			var event struct{ Type string }
			if err := json.Unmarshal(data, &event); err != nil {
				return false, fmt.Errorf("malformed event: %w", err)
			}
			fmt.Fprintf(&f.received, "event: %s\ndata: %s\n\n", event.Type, bytes.ReplaceAll(data, []byte("\n"), nil))
			return handle(data)
		})
	}
	return readEvents(io.TeeReader(body, &f.received), handle)
}
