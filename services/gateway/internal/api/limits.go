package api

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/piharness/pi-harness/internal/core/lazyregexp"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
	"github.com/piharness/pi-harness/services/gateway/internal/refuse"
)

// The limits on requests and replies. docs/api.md states them.
const (
	// MaxRequest bounds any one request.
	MaxRequest = 16 << 20

	maxText     = 256 << 10
	maxSpec     = 2 << 20
	maxName     = 256
	maxList     = 256
	maxLabels   = 64
	maxImages   = 5 << 20
	maxHashes   = 16384
	maxPageSize = 3 << 20
	maxPatch    = 3 << 20
	maxChanges  = 5000
)

var (
	idPattern   = lazyregexp.New(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	imageFormat = lazyregexp.New(`^image/(png|jpeg|gif|webp)$`)
)

func checkTaskID(id string) error {
	if !idPattern().MatchString(id) {
		return noSuchTask(id)
	}
	return nil
}

func noSuchTask(id string) error {
	return refuse.NotFound.Errorf("there is no task %.70q: `pi-harness list` shows the tasks of this token's tenant", id)
}

func checkSize(field string, size, limit int, unit string) error {
	if size > limit {
		return refuse.TooLarge.Errorf("%s has %d %s, and the limit is %d", field, size, unit, limit)
	}
	return nil
}

// checkText checks what an agent or a shell will read.
func checkText(field, text string) error {
	if strings.ContainsRune(text, 0) {
		return refuse.Invalid.Errorf("%s has a NUL character: send text, in UTF-8", field)
	}
	return checkSize(field, len(text), maxText, "bytes")
}

// checkName checks what is used as a key or shown on one line.
func checkName(field, name string) error {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return refuse.Invalid.Errorf("%s has a control character: remove it", field)
	}
	return checkSize(field, len(name), maxName, "bytes")
}

func checkEach(field string, items []string, check func(field, item string) error) error {
	err := checkSize(field, len(items), maxList, "entries")
	for i := 0; i < len(items) && err == nil; i++ {
		err = check("an entry of "+field, items[i])
	}
	return err
}

func checkLabels(labels map[string]string) error {
	err := checkSize("labels", len(labels), maxLabels, "entries")
	for key, value := range labels {
		if key == "" || strings.Contains(key, "=") {
			return refuse.Invalid.Errorf("a label's key cannot be empty or have = in it")
		}
		err = cmp.Or(err, checkName("a label's key", key), checkName("a label's value", value))
	}
	return err
}

func checkImages(images []*harnessv1.Image) error {
	size := 0
	for _, image := range images {
		if !imageFormat().MatchString(image.GetMediaType()) || len(image.GetData()) == 0 {
			return refuse.Invalid.Errorf("an image needs data, and a media_type of image/png, image/jpeg, image/gif or image/webp")
		}
		size += len(image.GetData())
	}
	return cmp.Or(checkSize("images", len(images), maxList, "entries"), checkSize("images", size, maxImages, "bytes"))
}

func checkNotNegative[N int32 | int64](field string, n N) error {
	if n < 0 {
		return refuse.Invalid.Errorf("%s is %d, and cannot be negative", field, n)
	}
	return nil
}
