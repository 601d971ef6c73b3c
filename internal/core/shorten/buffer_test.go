package shorten

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBufferRefusesFromTheWriteThatPassesItsLimit(t *testing.T) {
	buffer := Buffer{Limit: 4, Refusal: io.ErrShortBuffer}
	_, err := io.WriteString(&buffer, "abcd")
	require.NoError(t, err)
	assert.False(t, buffer.Over)

	for _, more := range []string{"e", ""} {
		_, err = io.WriteString(&buffer, more)
		require.ErrorIs(t, err, io.ErrShortBuffer)
	}
	assert.True(t, buffer.Over)
	assert.Equal(t, "abcd", string(buffer.Kept))
}
