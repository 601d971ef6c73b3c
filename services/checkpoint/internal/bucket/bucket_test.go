package bucket

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAddressNamesABucketAndAFolder(t *testing.T) {
	for address, want := range map[string][2]string{
		"https://key:secret@s3.example.com/files":                            {"files", ""},
		" http://key:se%2Fcret@127.0.0.1:8333/files/a/b/?region=eu-west-1\n": {"files", "a/b"},
	} {
		b, err := Open(address)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{b.name, b.folder})
	}
}

func TestAMalformedAddressIsRefusedWithoutShowingItsKey(t *testing.T) {
	for _, address := range []string{
		"s3://files", "files", "https://key:hunter2@s3.example.com", "https://key:hunter2/x@s3.example.com/files", "https://key:12/hunter2@s3.example.com/files",
	} {
		_, err := Open(address)
		require.ErrorContains(t, err, Variable, address)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
