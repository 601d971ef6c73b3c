package model

import (
	"net"
	"slices"

	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// An encoding is a conversation in its provider's format, which grows a message at a time.
type encoding struct {
	endpoint *endpoint
	settings *harnessv1.ModelSettings
	// count is how many messages it has been given.
	count int
	// endsInReply is set when the newest of them is the model's.
	endsInReply bool

	// body is the request up to the end of its last settled message.
	body buffer
	// open holds the newest turn's calls until each has its result. Messages that come meanwhile wait in held.
	open []openCall
	held []*harnessv1.Message

	idRule  idRule
	usedIDs map[string]bool
	calls   int
}

type openCall struct {
	id, wireID, name string
	result           *harnessv1.Message
}

func newEncoding(e *endpoint, p preamble) *encoding {
	c := &encoding{endpoint: e, settings: p.settings, idRule: e.protocol.ids(e), usedIDs: map[string]bool{}}
	e.protocol.head(&c.body, e, p)
	return c
}

func (c *encoding) add(msg *harnessv1.Message) {
	c.count++
	c.endsInReply = msg.GetRole() == harnessv1.Role_ROLE_ASSISTANT
	if c.endsInReply {
		c.settle()
		c.addTurn(msg)
		return
	}
	i := slices.IndexFunc(c.open, func(o openCall) bool { return o.result == nil && o.id == msg.GetToolUseId() })
	if msg.GetRole() == harnessv1.Role_ROLE_TOOL && i >= 0 {
		c.open[i].result = msg
	} else {
		c.held = append(c.held, msg)
	}
	if !slices.ContainsFunc(c.open, func(o openCall) bool { return o.result == nil }) {
		c.settle()
	}
}

func (c *encoding) addTurn(msg *harnessv1.Message) {
	t := turn{text: msg.Text, reasoning: msg.Reasoning}
	if data := msg.ProviderData; data.GetApi() == c.settings.Api && data.GetModel() == c.settings.Model {
		t.replay = data.GetData()
	}
	if !c.idRule.unique {
		clear(c.usedIDs)
	}
	for _, use := range msg.ToolUses {
		id := c.wireID(use.Id)
		if c.idRule.omitted {
			id = ""
		}
		t.calls = append(t.calls, call{id, wireName(use.Name), objectOr(use.Arguments, "{}")})
		c.open = append(c.open, openCall{id: use.Id, wireID: id, name: wireName(use.Name)})
	}
	if len(t.calls) == 0 && blank(t.text) {
		t = turn{text: "(no reply)"}
	}
	c.endpoint.protocol.assistant(&c.body, c.endpoint, t)
}

func (c *encoding) settle() {
	c.writeUnsettled(&c.body)
	c.open, c.held = nil, nil
}

func (c *encoding) writeUnsettled(w *buffer) {
	e := c.endpoint
	if len(c.open) > 0 {
		results := make([]result, len(c.open))
		for i, o := range c.open {
			results[i] = result{id: o.wireID, name: o.name, text: "This call was interrupted and has no result.", isError: true}
			if o.result != nil {
				results[i].text, results[i].images = e.content(o.result, "(no output)")
				results[i].isError = o.result.IsError
			}
		}
		e.protocol.results(w, results)
	}
	for _, msg := range c.held {
		text, images := e.content(msg, "(empty message)")
		if msg.GetRole() == harnessv1.Role_ROLE_TOOL {
			text = "The result of an earlier tool call:\n" + text
		}
		e.protocol.user(w, text, images)
	}
}

// pieces is the whole request. Their bytes never change, so a request that is still being sent may share them.
func (c *encoding) pieces() net.Buffers {
	whole := buffer{full: slices.Clip(c.body.full), open: c.body.open}
	whole.startPiece(0)
	c.writeUnsettled(&whole)
	if c.endpoint.marksLastBlock() && c.count > 0 && !c.endsInReply {
		// Every other message ends by closing its last block, its list of blocks and itself.
		const closing = `}]}`
		whole = whole.without(len(closing))
		whole.raw(cacheMark + closing)
	}
	return whole.raw("]}").pieces()
}
