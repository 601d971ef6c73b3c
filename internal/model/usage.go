package model

import (
	"cmp"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// Incomplete is the error of a request that gave no usable reply and may still be billed.
type Incomplete struct {
	Err   error
	Usage *harnessv1.Usage
	// Text is what had streamed.
	Text string
}

func (e *Incomplete) Error() string { return e.Err.Error() }
func (e *Incomplete) Unwrap() error { return e.Err }

// PromptTokens is the size of the request that usage describes.
func PromptTokens(u *harnessv1.Usage) int64 {
	return u.GetInputTokens() + u.GetCacheReadTokens() + u.GetCacheWriteTokens()
}

// LostUsage estimates the cost of sending the conversation, for a request of which nothing else is known.
func (c *Conversation) LostUsage() *harnessv1.Usage { return c.estimatedUsage(nil, 0) }

// replyUsage prices what the provider reported. Limits and compaction also have to work with one that counts nothing.
func (c *Conversation) replyUsage(reported *harnessv1.Usage, reply *harnessv1.Message) *harnessv1.Usage {
	u := nonNegative(reported)
	if PromptTokens(u) == 0 || u.OutputTokens == 0 && (reply.Text != "" || len(reply.ToolUses) > 0) {
		return c.estimatedUsage(u, cmp.Or(u.OutputTokens, EstimateTokens(reply)))
	}
	c.endpoint.price(u)
	return u
}

// estimatedUsage fills in what the provider did not report.
func (c *Conversation) estimatedUsage(reported *harnessv1.Usage, output int64) *harnessv1.Usage {
	u := nonNegative(reported)
	if PromptTokens(u) == 0 {
		prompt := c.estimateTokens()
		u.CacheReadTokens = min(c.Cached, prompt)
		u.InputTokens = prompt - u.CacheReadTokens
	}
	u.OutputTokens, u.EstimatedRequests = max(u.OutputTokens, output), 1
	c.endpoint.price(u)
	return u
}

func nonNegative(u *harnessv1.Usage) *harnessv1.Usage {
	return &harnessv1.Usage{
		InputTokens: max(u.GetInputTokens(), 0), OutputTokens: max(u.GetOutputTokens(), 0),
		CacheReadTokens: max(u.GetCacheReadTokens(), 0), CacheWriteTokens: max(u.GetCacheWriteTokens(), 0),
	}
}

// estimateTokens is the size of the request.
func (c *Conversation) estimateTokens() int64 {
	tokens := c.forwardedTokens + textTokens(c.system)
	for _, t := range c.tools {
		tokens += textTokens(t.description) + textTokens(t.parameters)
	}
	for _, msg := range c.messages {
		tokens += EstimateTokens(msg)
	}
	return tokens
}

// price sets the cost of one request.
func (e *endpoint) price(u *harnessv1.Usage) {
	p := e.Price
	if p == nil {
		u.Unpriced = true
		return
	}
	// A price that leaves the cache out must not make most of a conversation free.
	input := float64(u.InputTokens)*p.Input + float64(u.CacheReadTokens)*cmp.Or(p.CacheRead, p.Input) + float64(u.CacheWriteTokens)*cmp.Or(p.CacheWrite, p.Input)
	output := float64(u.OutputTokens) * p.Output
	if long := p.LongContext; long != nil && PromptTokens(u) > long.Above {
		input, output = input*cmp.Or(long.InputFactor, 1), output*cmp.Or(long.OutputFactor, 1)
	}
	u.CostUsd = (input + output) / 1e6
	if p.Assumed {
		u.EstimatedRequests = 1
	}
}
