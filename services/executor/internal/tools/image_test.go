package tools

import (
	"bytes"
	"image"
	"image/png"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func smallPNG(t testing.TB) []byte {
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 2, 2))))
	return encoded.Bytes()
}

func TestAnImageWithDamagedMetadataIsShownWithoutIt(t *testing.T) {
	const afterHeader = 33
	sound := smallPNG(t)
	result, err := CheckImage(slices.Concat(sound[:afterHeader], []byte("\x00\x00\x00\x01iCCPx????"), sound[afterHeader:]))
	require.NoError(t, err)
	require.Equal(t, sound, result.Images[0].Data)

	sound[afterHeader+10]++
	_, err = CheckImage(sound)
	require.ErrorContains(t, err, "does not decode")
}

func FuzzDroppingMetadataTwiceChangesNothingMore(f *testing.F) {
	f.Add(smallPNG(f))
	f.Add([]byte(pngMagic + "\xff\xff\xff\xfftEXt????"))
	f.Fuzz(func(t *testing.T, data []byte) {
		once := withoutDamagedMetadata(data)
		require.Equal(t, once, withoutDamagedMetadata(once))
	})
}
