package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/require"
)

func FuzzEventsSurvivePacking(f *testing.F) {
	f.Add([]byte("a,,b"))
	f.Add([]byte{formatPlain, 0xff, 0xff, 0xff, 0x7f})
	f.Add(bytes.Repeat([]byte("compress me,"), 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		events := bytes.Split(data, []byte(","))
		packed, _ := packEvents(events)
		unpacked, err := unpackEvents(packed)
		require.NoError(t, err)
		require.Len(t, unpacked, len(events))
		require.True(t, bytes.Equal(data, bytes.Join(unpacked, []byte(","))))

		if _, err := unpackEvents(append([]byte{formatPlain}, data...)); err != nil {
			require.ErrorIs(t, err, errDamaged)
		}
	})
}

func TestAChangedByteNeverReadsAsOtherData(t *testing.T) {
	data := bytes.Repeat([]byte("compress me, and check me; "), 20)
	asFirstReleased := binary.BigEndian.AppendUint32([]byte{formatSnappy}, crc32.ChecksumIEEE(data))
	asFirstReleased = append(asFirstReleased, s2.EncodeSnappy(nil, data)...)
	for _, whole := range [][]byte{pack(data), asFirstReleased} {
		unpacked, err := unpack(whole)
		require.NoError(t, err)
		require.Equal(t, data, unpacked)
		for i := 1; i < len(whole); i++ {
			packed := bytes.Clone(whole)
			packed[i] ^= 1
			if unpacked, err := unpack(packed); err == nil {
				require.Equal(t, data, unpacked)
			}
		}
	}
}
