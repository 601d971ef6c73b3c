package chat

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/piharness/pi-harness/internal/files/git"
	harnessv1 "github.com/piharness/pi-harness/proto/piharness/v1"
)

// maxImageBytes is the most that every provider takes.
const maxImageBytes = 5 << 20 / 4 * 3

var (
	openMention  = regexp.MustCompile(`(?:^|\s)@([^\s"]*)$`)
	imageMention = regexp.MustCompile(`(?i)(?:^|\s)@(?:"([^"]+\.(?:png|jpe?g|gif|webp))"|(\S+\.(?:png|jpe?g|gif|webp))\b)`)
)

// fileNames are the checkout's files that git does not ignore.
type fileNames []string

// listFiles gives no names if git fails, which only leaves nothing to complete.
func listFiles(ctx context.Context, repository string) fileNames {
	listed, _ := git.User(repository).Records(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
	return listed
}

// matching returns the best few files for the @mention at the end of text: first those whose path or name starts so.
func (names fileNames) matching(text string) (found []string) {
	match := openMention.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	typed := strings.ToLower(match[1])
	var others []string
	for _, name := range names {
		switch lower := strings.ToLower(name); {
		case strings.HasPrefix(lower, typed), strings.HasPrefix(path.Base(lower), typed):
			found = append(found, name)
		case strings.Contains(lower, typed):
			others = append(others, name)
		}
	}
	slices.SortStableFunc(found, func(a, b string) int { return len(a) - len(b) })
	found = append(found, others...)
	return found[:min(len(found), pickerRows)]
}

// completeMention replaces the @mention at the end of text with a file's name.
func completeMention(text, name string) string {
	if strings.Contains(name, " ") {
		name = `"` + name + `"`
	}
	return text[:openMention.FindStringSubmatchIndex(text)[2]] + name + " "
}

// mentionedImages reads each image that text names after an @. A relative name starts at the top of the checkout.
func mentionedImages(repository, text string) (images []*harnessv1.Image, err error) {
	for _, match := range imageMention.FindAllStringSubmatch(text, -1) {
		name := cmp.Or(match[1], match[2])
		if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
			name = filepath.Join(os.Getenv("HOME"), rest)
		} else if !filepath.IsAbs(name) {
			name = filepath.Join(repository, name)
		}
		info, err := os.Stat(name)
		if err != nil {
			return nil, fmt.Errorf("cannot attach the image: %w; leave out the @ to only name it", err)
		}
		if !info.Mode().IsRegular() || info.Size() > maxImageBytes {
			return nil, fmt.Errorf("cannot attach %s: an image is a file of at most 3.75 MiB", name)
		}
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		mediaType := http.DetectContentType(data)
		if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType) {
			return nil, fmt.Errorf("cannot attach %s: it is not a PNG, JPEG, GIF or WebP image", name)
		}
		images = append(images, &harnessv1.Image{MediaType: mediaType, Data: data})
	}
	return images, nil
}
