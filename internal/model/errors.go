package model

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/segmentio/encoding/json"

	"github.com/piharness/pi-harness/internal/core/failure"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// A providerError is a refusal in the provider's words.
type providerError struct {
	// status is zero for an error in a stream that names none.
	status  int
	message string
	// codes holds every type and code that came with it.
	codes string
}

func (p *providerError) Error() string { return p.message }

// parseError reads any provider's error body, or the error event of a stream.
func parseError(status int, body []byte) *providerError {
	p := &providerError{status: status}
	var value any
	if json.Unmarshal(body, &value) == nil {
		p.gather(value, 0)
	}
	if p.message == "" {
		p.message = string(body)
	}
	return p
}

func (p *providerError) gather(value any, depth int) {
	if depth > 4 {
		return
	}
	switch v := value.(type) {
	case string:
		p.message = strings.TrimSpace(p.message + " " + v)
	case []any:
		if len(v) > 0 {
			p.gather(v[0], depth+1)
		}
	case map[string]any:
		for _, key := range []string{"type", "code", "status", "status_code", "error_code", "reason"} {
			switch code := v[key].(type) {
			case string:
				p.codes += " " + code
			case float64:
				if p.status == 0 && code >= 400 && code < 600 {
					p.status = int(code)
				}
			}
		}
		// OpenRouter puts the upstream provider's own words in metadata.raw.
		for _, key := range []string{"response", "error", "message", "detail", "details", "metadata", "raw"} {
			p.gather(v[key], depth+1)
		}
	}
}

func anyOf(patterns ...string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?i)" + strings.Join(patterns, "|")) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// Providers share no codes for these, so their words are matched.
var (
	saysCredit = anyOf(`insufficient[_ ](quota|credits?|balance|funds)`, `credit[_ ]balance`, `spend(ing)?[_ ]limit`, `usage[_ ]limit`,
		`billing_(error|hard_limit|not_active)`, `out of (budget|credits?)`, `budget (has been )?exceeded`, `(monthly|subscription) (limit|quota)`, `\s1308$`)
	// Gemini says this of per-minute limits too, and then names a time to retry.
	saysQuota = anyOf(`exceeded your current quota`, `quota exceeded`)
	saysRetry = anyOf(`(retry|try again) (in|after)`, `per ?minute`, `RetryInfo`)
	// No wait helps when the quota is zero, though Gemini names a time to retry then too.
	saysNoQuota = anyOf(`\blimit:? 0([^.\d]|\.\D|\.?$)`, `quota( value| limit)? (is|of) (0|zero)\b`)
	// One request is larger than the tokens allowed in a minute.
	saysOverRate = anyOf(`request too large for`)
	saysPolicy   = anyOf(`(content|usage|cyber|bio|safety|management)[_ ]polic`, `policy[_ ]?violation`, `content[_ ]filter`, `\bflagged\b`,
		`invalid_prompt`, `prohibited[_ ]content`, `data_inspection_failed`, `content exists risk`)
	saysRateLimit = anyOf(`rate[_ -]?limit`, `too many requests`, `throttling`)
	saysBusy      = anyOf(`overloaded`, `service unavailable`, `at capacity`)
	saysBadKey    = anyOf(`authentication_error`, `permission_error`, `invalid[_ ](x-)?api[_ -]key`, `api[_ ]key[_ ](not valid|invalid|expired)`, `(incorrect|valid) api key`)
	saysInvalid   = anyOf(`invalid_request`, `invalid_argument`, `not_found`, `unsupported_`)
	// The model wrote a call that the server could not parse. Another sample may do better.
	saysBadSample = anyOf(`tool_use_failed`)
	saysOverflow  = anyOf(`prompt (is )?too long`, `request_too_large`, `exceeds the context window`, `input token count`, `input is too long`,
		`maximum prompt length`, `reduce the length of the messages`, `exceeds the limit of \d+`, `maximum context length`,
		`maximum allowed input length`, `longer than the model's context length`, `context[_ ]window[_ ]exceed`, `prompt exceeds max length`,
		`range of input length should be`, `exceeded model token limit`, `decoded body exceeds \d+ bytes`, `exceeds the available context size`,
		`greater than the context length`, `configured context size`, `context[_ ]length[_ ]exceeded`, `too many tokens`, `token limit exceeded`,
		`exceed context limit`, `exceed_context_size`)
)

// refused classifies a provider's error. A rate limit also pauses the provider's other requests.
func (e *endpoint) refused(p *providerError, header http.Header) *failure.Error {
	words, said := p.message+p.codes, e.quote(p.message)
	if p.status != 0 {
		said = strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", p.status, said), ": ")
	}
	wait, advice := retryAfter(header), header.Get("X-Should-Retry")
	serverError := p.status >= 500 && p.status != http.StatusNotImplemented && p.status != http.StatusHTTPVersionNotSupported
	retryable := serverError || p.status == http.StatusRequestTimeout || p.status == http.StatusConflict ||
		p.status == 0 && !saysInvalid(words) || saysBadSample(words)

	var f *failure.Error
	switch {
	case saysNoQuota(words):
		return e.fail(failure.Fatal, failure.ModelNoQuota, "has a quota of zero for this key (%s); ask the provider for one, or use another model", said)
	case saysOverRate(words):
		return e.overflow(said)
	case p.status < 500 && p.status != http.StatusTooManyRequests && saysPolicy(words):
		return e.fail(failure.Fatal, failure.ModelRefused, "refused the request under its provider's policy (%s); reword the task, or use another model", said)
	case p.status == http.StatusPaymentRequired, saysCredit(words), saysQuota(words) && wait == 0 && !saysRetry(words):
		f = e.fail(failure.Resource, failure.ModelCredit, "is out of credit (%s); add credit or raise the spending limit with the provider", said)
	case p.status == http.StatusUnauthorized, p.status == http.StatusForbidden, p.status < 429 && saysBadKey(words):
		if e.credentials != nil {
			return e.fail(failure.Fatal, failure.ModelAuth, "refused the credentials (%s); %s", said, e.credentials.advice)
		}
		if e.APIKeyEnv == "" {
			return e.fail(failure.Fatal, failure.ModelAuth, "wants an API key (%s); set api_key_env in harness.yaml to the variable that holds it", said)
		}
		return e.fail(failure.Fatal, failure.ModelAuth, "refused the API key (%s); check the key in %s where the server runs", said, e.APIKeyEnv)
	case p.status == http.StatusTooManyRequests, saysRateLimit(words):
		f = e.fail(failure.Transient, failure.ModelRateLimited, "is rate limited (%s); if this lasts, lower its concurrency", said)
		e.gate.pause(e.Model.Model, cmp.Or(wait, time.Second))
	case !saysBusy(words) && (saysOverflow(words) || p.status == http.StatusRequestEntityTooLarge || p.status == http.StatusBadRequest && blank(words) && e.serves("cerebras")):
		return e.overflow(said)
	case advice == "true", advice != "false" && retryable:
		f = e.fail(failure.Transient, failure.ModelUnavailable, "is unavailable (%s)", said)
		if wait > 0 || saysBusy(words) {
			e.gate.pause(e.Model.Model, cmp.Or(wait, time.Second))
		}
	case p.status >= 300 && p.status < 400:
		return e.fail(failure.Fatal, failure.Configuration, "redirects elsewhere (HTTP %d), and keys do not follow redirects; set base_url to the final address", p.status)
	case p.status == http.StatusNotFound, p.status == http.StatusMethodNotAllowed:
		return e.fail(failure.Fatal, failure.ModelRejected, "was not found (%s); check its base_url, api and model in harness.yaml", said)
	default:
		return e.fail(failure.Logic, failure.ModelRejected, "rejected the request (%s); check its settings in harness.yaml, or use another model", said)
	}
	f.RetryAfter = wait
	return f
}

func retryAfter(header http.Header) time.Duration {
	seconds, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64)
	seconds /= 1000
	if err != nil {
		seconds, _ = strconv.ParseFloat(header.Get("Retry-After"), 64)
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil && seconds == 0 {
		seconds = time.Until(date).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, 24*60*60) * float64(time.Second))
	}
	return 0
}

func (e *endpoint) overflow(said string) *failure.Error {
	return e.fail(failure.Resource, failure.ContextOverflow, "has a full context (%s); if this repeats, lower its context_window to what the server allows", said)
}

// unreachable classifies an error that came before any answer.
func (e *endpoint) unreachable(err error) *failure.Error {
	cause := e.quote(err.Error())
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case untrusted || notTLS:
		return e.fail(failure.Fatal, failure.ModelUnreachable, "is unreachable (%s); check base_url, or name the server's certificate authority in SSL_CERT_FILE", cause)
	case op != nil && (op.Op == "dial" || op.Op == "proxyconnect"):
		return e.fail(failure.Transient, failure.ModelUnreachable, "is unreachable (%s); check that its server is running and that base_url in harness.yaml is right", cause)
	default:
		return e.fail(failure.Transient, failure.ModelUnavailable, "dropped the connection (%s)", cause)
	}
}

func (e *endpoint) fail(class harnessv1.FailureClass, reason, format string, args ...any) *failure.Error {
	where := cmp.Or(e.Script, e.url.Scheme+"://"+e.url.Host)
	return failure.New(class, reason, "model %q (%s at %s) %s", e.name, e.Model.Model, where, fmt.Sprintf(format, args...))
}

// quote makes a provider's words fit to show: one short line, with no secret and no control character.
func (e *endpoint) quote(text string) string {
	text = strings.Join(strings.FieldsFunc(e.hideSecrets(text), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if len(text) > 500 {
		text = text[:500] + "..."
	}
	return validText(text)
}

func (e *endpoint) hideSecrets(text string) string {
	for i, secret := range e.secrets {
		// The first is the key. Short header values are words such as "Bearer".
		if len(secret) >= 8 || i == 0 && len(secret) >= 3 {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}
