package model

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/smithy-go/eventstream"
	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/internal/core/config"
)

// onMantle reports whether a model is at Bedrock's newer endpoint, which speaks the makers' own protocols.
func onMantle(m config.Model) bool { return strings.Contains(m.BaseURL, "bedrock-mantle") }

// invokesBedrock reports whether requests go to Bedrock's InvokeModelWithResponseStream.
func (e *endpoint) invokesBedrock() bool {
	return e.Provider == config.Bedrock && e.API == config.AnthropicMessages && !onMantle(e.Model)
}

// wireModel is the model's id in a request's body. Vertex wants its publisher too.
func (e *endpoint) wireModel() string {
	if e.Provider == config.Vertex && !strings.Contains(e.Model.Model, "/") {
		return "google/" + e.Model.Model
	}
	return e.Model.Model
}

// route sets the path of requests. Bedrock, Vertex and Gemini want the model's id there.
func (e *endpoint) route(base *url.URL) {
	path, messages := strings.TrimRight(base.Path, "/"), e.API == config.AnthropicMessages
	switch {
	case e.invokesBedrock():
		// The id may be an ARN, which has slashes.
		base.Path = path + "/model/" + e.Model.Model + "/invoke-with-response-stream"
		base.RawPath = path + "/model/" + url.PathEscape(e.Model.Model) + "/invoke-with-response-stream"
		return
	case e.Provider == config.Vertex && messages:
		base.Path = path + "/publishers/anthropic/models/" + e.Model.Model + ":streamRawPredict"
		return
	case e.API == config.Gemini:
		if e.Provider == config.Vertex {
			path += "/publishers/google"
		} else {
			path = e.protocol.path(path)
		}
		id := strings.TrimPrefix(strings.TrimPrefix(e.Model.Model, "models/"), "google/")
		base.Path, base.RawQuery = path+"/models/"+id+":streamGenerateContent", strings.TrimPrefix(base.RawQuery+"&alt=sse", "&")
		return
	case base.Hostname() == geminiHost:
		path = gemini{}.path(path) + "/openai"
	case e.Provider == config.Vertex:
		path += "/endpoints/openapi"
	case e.Provider != "" && path == "" && messages:
		path = "/anthropic"
	case e.Provider != "" && path == "":
		path = "/openai/v1"
	}
	base.Path = e.protocol.path(path)
}

// readBedrockEvents is readEvents for AWS's binary event stream.
func readBedrockEvents(r io.Reader, handle func(data []byte) (last bool, err error)) error {
	decoder := eventstream.NewDecoder()
	for {
		message, err := decoder.Decode(r, nil)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		header := func(name string) string {
			if value := message.Headers.Get(name); value != nil {
				return value.String()
			}
			return ""
		}
		if header(":message-type") != "event" {
			refusal := parseError(0, message.Payload)
			refusal.message = cmp.Or(refusal.message, header(":error-message"))
			refusal.codes += " " + header(":exception-type") + header(":error-code")
			if header(":exception-type") == "validationException" {
				refusal.status = http.StatusBadRequest
			}
			return refusal
		}
		var chunk struct {
			Bytes []byte `json:"bytes"`
		}
		if err := json.Unmarshal(message.Payload, &chunk); err != nil {
			return err
		}
		if len(chunk.Bytes) == 0 {
			continue
		}
		if last, err := handle(chunk.Bytes); last || err != nil {
			return err
		}
	}
}

// providerNames are the values of OpenTelemetry's gen_ai.provider.name, by a part of the host or else the start of the model's id.
var providerNames = []struct{ host, model, name string }{
	{"api.anthropic.com", "claude-", "anthropic"},
	{"api.openai.com", "gpt-", "openai"},
	{geminiHost, "gemini-", "gcp.gemini"},
	{"api.x.ai", "grok-", "x_ai"},
	{"api.deepseek.com", "", "deepseek"},
	{"api.groq.com", "", "groq"},
	{"api.mistral.ai", "", "mistral_ai"},
	{"openrouter.ai", "", "openrouter"},
	{".azure.com", "", "azure.ai.openai"},
}

// Provider names who serves the conversation, as the OpenTelemetry conventions do. For a server that is nobody known, it is the host.
func (c *Conversation) Provider() string {
	e := c.endpoint
	if name := map[string]string{config.Bedrock: "aws.bedrock", config.Vertex: "gcp.vertex_ai", config.Azure: "azure.ai.openai"}[e.Provider]; name != "" {
		return name
	}
	if e.Script != "" {
		return "scripted"
	}
	name := e.url.Hostname()
	for _, p := range providerNames {
		if strings.HasSuffix(e.url.Hostname(), p.host) {
			return p.name
		}
		if p.model != "" && strings.HasPrefix(e.Model.Model, p.model) && !e.serves("gpt-oss") {
			name = p.name
		}
	}
	return name
}

// Server is the address that the conversation's requests go to.
func (c *Conversation) Server() (host string, port int) {
	u := c.endpoint.url
	port, _ = strconv.Atoi(u.Port())
	return u.Hostname(), cmp.Or(port, map[string]int{"http": 80, "https": 443}[u.Scheme])
}
