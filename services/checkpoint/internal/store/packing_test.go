package store

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzEventsSurvivePacking(f *testing.F) {
	f.Add([]byte("a,,b"))
	f.Add([]byte{formatPlain, 0xff, 0xff, 0xff, 0x7f})
	f.Add(bytes.Repeat([]byte("compress me,"), 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		events := bytes.Split(data, []byte(","))
		for _, how := range []func([]byte) []byte{pack, packQuickly} {
			packed, _ := packEvents(events, how)
			unpacked, err := unpackEvents(packed)
			require.NoError(t, err)
			require.Len(t, unpacked, len(events))
			require.True(t, bytes.Equal(data, bytes.Join(unpacked, []byte(","))))
		}

		if _, err := unpackEvents(append([]byte{formatPlain}, data...)); err != nil {
			require.ErrorIs(t, err, errDamaged)
		}
	})
}

func TestAChangedByteNeverReadsAsOtherData(t *testing.T) {
	data := bytes.Repeat([]byte("compress me, and check me; "), 20)
	for _, how := range []func([]byte) []byte{pack, packQuickly} {
		for i := 1; i < len(how(data)); i++ {
			packed := how(data)
			packed[i] ^= 1
			if unpacked, err := unpack(packed); err == nil {
				require.Equal(t, data, unpacked)
			}
		}
	}
}
