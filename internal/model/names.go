package model

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

// An idRule says which call ids a provider takes.
type idRule struct {
	valid func(id string) bool
	// unique is set where an id may appear only once in a whole conversation.
	unique bool
	// omitted is set where calls and results are paired by their order alone.
	omitted bool
}

func plainRune(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '-'
}

func plain(s string, longest int) bool {
	return s != "" && len(s) <= longest && !strings.ContainsFunc(s, func(r rune) bool { return !plainRune(r) })
}

// digest is nine letters and digits, which every provider takes as an id.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:5])[:9]
}

// wireID is the id to send for the conversation's next call. It depends only on the calls before it.
func (c *encoding) wireID(id string) string {
	c.calls++
	for !c.idRule.valid(id) || c.usedIDs[id] {
		id = digest(id + "/" + strconv.Itoa(c.calls))
	}
	c.usedIDs[id] = true
	return id
}

// wireName is a tool's name in the letters and length that providers take.
func wireName(name string) string {
	if plain(name, 64) {
		return name
	}
	readable := strings.Map(func(r rune) rune {
		if plainRune(r) {
			return r
		}
		return '_'
	}, name)
	return readable[:min(len(readable), 54)] + "_" + digest(name)
}
