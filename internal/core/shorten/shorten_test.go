package shorten

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyWhatIsOverTheLimitIsCut(t *testing.T) {
	assert.Equal(t, "aé", Bytes("aé", 3))
	assert.Equal(t, "a…", Bytes("aé", 2))
	assert.Equal(t, "éé", Characters("éé", 2))
	assert.Equal(t, "é…", Characters("ééé", 2))

	items := []string{"a", "b", "c"}
	assert.Equal(t, items, List(items, 3))
	assert.Equal(t, []string{"a", "b", "and 1 more"}, List(items, 2))
	assert.Equal(t, "a, b, c", Join(items, 3), "List leaves its input alone")
	assert.Equal(t, "a, b and 1 more", Join(items, 2))
}
