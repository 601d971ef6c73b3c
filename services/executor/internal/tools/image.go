package tools

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	_ "image/gif" // registers the format
	"image/jpeg"
	"image/png"
	"io"
	"sync"

	_ "golang.org/x/image/bmp" // registers the format
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // registers the format

	"github.com/piharness/pi-harness/internal/tools/tool"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

const (
	pngMagic       = "\x89PNG\r\n\x1a\n"
	maxImagePixels = 32 << 20
	// Providers refuse more than these, and would then refuse every later request of the session.
	maxImageSide  = 2000
	maxImageBytes = 2 << 20
)

// decoding keeps to one decoded image in memory at a time.
var decoding sync.Mutex

func isImage(start []byte) bool {
	has := func(at int, magic string) bool { return len(start) > at && bytes.HasPrefix(start[at:], []byte(magic)) }
	return has(0, pngMagic) || has(0, "\xff\xd8\xff") || has(0, "GIF87a") || has(0, "GIF89a") ||
		has(0, "RIFF") && has(8, "WEBP") || has(0, "BM") && has(6, "\x00\x00\x00\x00")
}

// readImage returns an image that is known to decode, made smaller if need be.
func readImage(file io.Reader, size int64) (tool.Result, error) {
	if size > maxScanned {
		return tool.Result{}, fmt.Errorf("it is an image of over %d MB", maxScanned>>20)
	}
	decoding.Lock()
	defer decoding.Unlock()
	data, err := io.ReadAll(file)
	if err != nil {
		return tool.Result{}, err
	}
	data = withoutDamagedMetadata(data)
	header, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err == nil && (header.Width < 1 || header.Height < 1 || int64(header.Width)*int64(header.Height) > maxImagePixels) {
		return tool.Result{}, fmt.Errorf("it is an image of %dx%d, which cannot be shown", header.Width, header.Height)
	}
	var picture image.Image
	if err == nil {
		picture, _, err = image.Decode(bytes.NewReader(data))
	}
	if err != nil {
		return tool.Result{}, fmt.Errorf("it is an image that does not decode: %w", err)
	}
	output := fmt.Sprintf("A %s image, %dx%d.", format, header.Width, header.Height)
	longest := max(header.Width, header.Height)
	if longest > maxImageSide || len(data) > maxImageBytes || format == "bmp" || format == "gif" {
		side := min(longest, maxImageSide)
		scaled := image.NewRGBA(image.Rect(0, 0, max(1, header.Width*side/longest), max(1, header.Height*side/longest)))
		draw.Draw(scaled, scaled.Bounds(), image.White, image.Point{}, draw.Src)
		draw.ApproxBiLinear.Scale(scaled, scaled.Bounds(), picture, picture.Bounds(), draw.Over, nil)
		if side < longest {
			output += fmt.Sprintf(" It is shown at %dx%d.", scaled.Bounds().Dx(), scaled.Bounds().Dy())
		}
		data, format, err = encodeImage(scaled)
		if err != nil {
			return tool.Result{}, err
		}
	}
	return tool.Result{Output: output, Images: []*harnessv1.Image{{MediaType: "image/" + format, Data: data}}}, nil
}

// withoutDamagedMetadata drops a PNG's optional chunks that fail their checksum. Viewers pass over those, so such
// files are in use, but a strict decoder refuses them.
func withoutDamagedMetadata(data []byte) []byte {
	rest, isPNG := bytes.CutPrefix(data, []byte(pngMagic))
	if !isPNG {
		return data
	}
	const framing, optional = 12, 0x20
	sound := []byte(pngMagic)
	for len(rest) >= framing && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-framing) {
		end := framing + int(binary.BigEndian.Uint32(rest))
		if rest[4]&optional == 0 || crc32.ChecksumIEEE(rest[4:end-4]) == binary.BigEndian.Uint32(rest[end-4:]) {
			sound = append(sound, rest[:end]...)
		}
		rest = rest[end:]
	}
	return append(sound, rest...)
}

// CheckImage returns an image from elsewhere in a form that providers accept.
func CheckImage(data []byte) (tool.Result, error) {
	return readImage(bytes.NewReader(data), int64(len(data)))
}

func encodeImage(picture image.Image) (data []byte, format string, err error) {
	var encoded bytes.Buffer
	format, err = "png", png.Encode(&encoded, picture)
	for quality := 80; err == nil && encoded.Len() > maxImageBytes && quality > 0; quality /= 2 {
		encoded.Reset()
		format, err = "jpeg", jpeg.Encode(&encoded, picture, &jpeg.Options{Quality: quality})
	}
	return encoded.Bytes(), format, err
}
