// Package scripted is a model server whose replies come from a Go function or a YAML file instead of a model.
//
// It speaks OpenAI chat, OpenAI Responses, Anthropic Messages and Gemini, and refuses what real providers
// refuse: a call without its result, a bad id, a changed history under a thinking block, an oversized context.
// It keeps no state, so a script that looks only at its request answers a repeated request the same way.
package scripted

import (
	"bytes"
	"crypto/subtle"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/platform/sleep"
)

const maxRequestBytes = 32 << 20

// A Script decides the reply to a request. It is called concurrently.
type Script = func(*Request) Reply

// An Option changes a Handler or a Server.
type Option func(*handler)

// RequireKey refuses requests that lack the key.
func RequireKey(key string) Option { return func(h *handler) { h.key = key } }

// ContextWindow refuses requests of more than so many tokens, as Request.Tokens counts them.
func ContextWindow(tokens int) Option { return func(h *handler) { h.window = tokens } }

// Record keeps every request that could be parsed, refused ones too.
func Record(r *Recorder) Option { return func(h *handler) { h.recorder = r } }

type handler struct {
	script   Script
	key      string
	window   int
	recorder *Recorder
}

// A wire is one protocol, from the server's side.
type wire interface {
	parse(r *Request) error
	stream(s *stream, r *Request, reply Reply)
	// whole is the reply to a request that does not stream.
	whole(r *Request, reply Reply) object
}

// Handler serves script at any path that ends in /chat/completions, /responses, /messages or one of Gemini's methods.
// It counts tokens without asking the script.
func Handler(script Script, options ...Option) http.Handler {
	h := &handler{script: script}
	for _, option := range options {
		option(h)
	}
	return h
}

var tokenCounting = regexp.MustCompile(`(/count_tokens|/input_tokens|:countTokens)$`)

func route(path string) (string, wire) {
	if geminiPath.MatchString(path) {
		return Gemini, gemini{}
	}
	path = tokenCounting.ReplaceAllString(path, "")
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return Chat, chat{}
	case strings.HasSuffix(path, "/responses"):
		return Responses, responses{}
	case strings.HasSuffix(path, "/messages"):
		return Messages, messages{}
	}
	return "", nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	api, protocol := route(req.URL.Path)
	if protocol == nil || req.Method != http.MethodPost {
		HTTPError(http.StatusNotFound, "the scripted model has no such route").refuse(w)
		return
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(req.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, req.Body, maxRequestBytes)); err != nil {
		HTTPError(http.StatusRequestEntityTooLarge, err.Error()).refuse(w)
		return
	}
	r := &Request{API: api, Path: req.URL.RequestURI(), Header: req.Header, Body: body.Bytes(), Context: req.Context()}
	r.counting = tokenCounting.MatchString(req.URL.Path)
	if err := protocol.parse(r); err != nil {
		HTTPError(http.StatusBadRequest, err.Error()).refuse(w)
		return
	}
	refusal, refused := h.validateRequest(r)
	r.Refused = refusal.Error
	h.recorder.add(r)
	if refused {
		refusal.refuse(w)
		return
	}

	if r.counting {
		writeJSON(w, encode(object{"input_tokens": r.Tokens(), "totalTokens": r.Tokens()}))
		return
	}

	reply := h.script(r)
	if !r.wait(reply.Delay) {
		return
	}
	if reply.Status != 0 {
		reply.refuse(w)
		return
	}
	maps.Copy(w.Header(), reply.Header)
	if !r.Stream {
		answerWhole(w, protocol, r, reply.filled(r))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	s := &stream{writer: w, request: r, pace: reply.Pace}
	protocol.stream(s, r, reply.filled(r))
	s.end()
}

func answerWhole(w http.ResponseWriter, protocol wire, r *Request, reply Reply) {
	body := encode(protocol.whole(r, reply))
	switch {
	case reply.Error != "":
		HTTPError(http.StatusInternalServerError, reply.Error).refuse(w)
	case reply.Cut:
		writeJSON(w, body[:len(body)/2])
	default:
		writeJSON(w, body)
	}
}

func writeJSON(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body)
}

func (h *handler) validateRequest(r *Request) (refusal Reply, refused bool) {
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch r.API {
	case Messages:
		key = r.Header.Get("X-Api-Key")
	case Gemini:
		key = r.Header.Get("X-Goog-Api-Key")
	}
	if h.key != "" && subtle.ConstantTimeCompare([]byte(key), []byte(h.key)) != 1 {
		return HTTPError(http.StatusUnauthorized, "Incorrect API key provided: "+key), true
	}
	if err := r.check(); err != nil {
		return HTTPError(http.StatusBadRequest, err.Error()), true
	}
	if h.window > 0 && r.Tokens() > h.window {
		words := "the request has %d tokens, but this model's maximum context length is %d tokens"
		if r.API == Messages {
			words = "prompt is too long: %d tokens > %d maximum"
		}
		return HTTPError(http.StatusBadRequest, fmt.Sprintf(words, r.Tokens(), h.window)), true
	}
	return Reply{}, false
}

// wait reports whether the client is still there after d.
func (r *Request) wait(d time.Duration) bool {
	return d <= 0 || sleep.For(r.Context, d)
}
