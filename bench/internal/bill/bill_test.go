package bill_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/piharness/pi-harness/bench/internal/bill"
	"github.com/piharness/pi-harness/internal/core/config"
)

func TestOnlyARequestThatExtendsAnEarlierOneReadsTheCache(t *testing.T) {
	var b bill.Bill
	for _, body := range []string{
		`{"model":"m","system":"12345678","messages":[{"role":"user","content":[{"type":"text","text":"abcd","cache_control":{"ttl":"5m"}}]}]}`,
		`{"model":"m","system":"12345678","messages":[{"role":"user","content":"abcd"},{"role":"assistant","content":"efgh"}]}`,
		`{"model":"m","system":"87654321","messages":[{"role":"user","content":"abcd"}]}`,
	} {
		require.NoError(t, b.Add([]byte(body), "efgh"))
	}
	require.Equal(t, []int{3, 2, 7, 3, 3}, []int{b.Requests, b.Cold, b.CacheWrite, b.CacheRead, b.Output})
	require.InDelta(t, 7*1.25+3*0.1+3*5, b.Tokens(&config.Price{Input: 2, CacheWrite: 2.5, CacheRead: 0.2, Output: 10}), 1e-9)
}
