package store

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Packed bytes begin with their format.
const (
	formatPlain = 0
	formatZstd  = 1
	// formatSnappy is a CRC-32 of the data and then a Snappy block. Only the first release wrote it.
	formatSnappy = 2
	snappyHeader = 1 + crc32.Size
)

// minCompressed is the size under which compression seldom pays for its header.
const minCompressed = 200

// Neither constructor fails with these options.
var (
	compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
		zstd.WithWindowSize(1<<20))
	decompressor, _ = zstd.NewReader(nil)
)

func pack(data []byte) []byte {
	packed := make([]byte, 1, len(data)+32)
	if len(data) >= minCompressed {
		packed[0] = formatZstd
		packed = compressor.EncodeAll(data, packed)
		if len(packed) < len(data)-len(data)/16 {
			return packed
		}
	}
	packed[0] = formatPlain
	return append(packed[:1], data...)
}

func unpack(packed []byte) ([]byte, error) {
	if len(packed) > 0 && packed[0] == formatPlain {
		return packed[1:], nil
	}
	if len(packed) > 0 && packed[0] == formatZstd {
		if data, err := decompressor.DecodeAll(packed[1:], nil); err == nil {
			return data, nil
		}
	}
	if len(packed) > snappyHeader && packed[0] == formatSnappy {
		if data, err := s2.Decode(nil, packed[snappyHeader:]); err == nil && crc32.ChecksumIEEE(data) == binary.BigEndian.Uint32(packed[1:]) {
			return data, nil
		}
	}
	return nil, errDamaged
}

var errDamaged = status.Error(codes.DataLoss, "a stored row is damaged: restore the database from a backup")

// packEvents returns events as one value, each after its length, and their size before compression.
func packEvents(events [][]byte) (packed []byte, size int) {
	for _, event := range events {
		size += len(event)
	}
	joined := make([]byte, 0, size+len(events)*binary.MaxVarintLen32)
	for _, event := range events {
		joined = append(binary.AppendUvarint(joined, uint64(len(event))), event...)
	}
	return pack(joined), size
}

func unpackEvents(packed []byte) (events [][]byte, err error) {
	joined, err := unpack(packed)
	for err == nil && len(joined) > 0 {
		length, n := binary.Uvarint(joined)
		if n <= 0 || length > uint64(len(joined)-n) {
			return nil, errDamaged
		}
		end := n + int(length)
		events, joined = append(events, joined[n:end:end]), joined[end:]
	}
	return events, err
}

// keyHash fits a caller's key of any length and content into an index. No key gives nil.
func keyHash(key string) []byte {
	if key == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(key))
	return sum[:20]
}

// snapshotHashes returns the hashes of the ids that can name a stored snapshot. Any other has nothing to keep.
func snapshotHashes(ids ...string) (hashes [][]byte) {
	for _, id := range ids {
		if hash, err := hex.DecodeString(id); err == nil && len(hash) == sha256.Size {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// orNil makes an empty value SQL's null.
func orNil[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
