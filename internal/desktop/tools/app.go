package tools

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/piharness/pi-harness/internal/desktop/settings"
	"github.com/piharness/pi-harness/internal/desktop/system"
	"github.com/piharness/pi-harness/internal/tools/tool"
)

func appOpen(s *settings.Settings) Tool {
	apps := fmt.Sprintf("%q", slices.Sorted(maps.Keys(s.Apps)))
	return Tool{
		Method: "app/open", Acts: true, Properties: pathProperty + `, "app": {"type": "string"}`,
		Description: fmt.Sprintf("Open a document (%s) on the user's computer, or one of the applications %s, or a document in one of them.",
			strings.Join(s.Documents, ", "), apps),
		Run: func(_ context.Context, env *Env, args tool.Args) (any, error) {
			app, document := args.String("app"), env.Place.Path
			if app == "" && document == "" {
				return nil, badParams("give path, app or both")
			}
			if document != "" {
				if _, err := env.Place.within(func(root *os.Root) (any, error) { return nil, checkDocument(root, env.Place, s.Documents) }); err != nil {
					return nil, err
				}
			}
			opened := object{"app": app, "path": document}
			if app == "" {
				return opened, system.OpenDocument(document)
			}
			command := slices.Clone(s.Apps[app])
			if command == nil {
				return nil, notAllowed("%q is not among the applications that desktop.yaml lists: %s", app, apps)
			}
			var err error
			command[0], err = Program(s, command[0])
			if err != nil {
				return nil, err
			}
			if document != "" {
				command = append(command, document)
			}
			return opened, system.Launch(command...)
		},
	}
}

// Some desktops choose an application by a file's contents, so a harmless ending is not enough.
var (
	binaries = []string{"\x7fELF", "MZ", "\xcf\xfa\xed\xfe", "\xce\xfa\xed\xfe", "\xca\xfe\xba\xbe"}
	scripts  = regexp.MustCompile(`(?i)^(\x{feff})?\s*#!|\[Desktop Entry\]`)
	pages    = regexp.MustCompile(`(?i)<(!doctype\s+html|html|head|body|iframe|svg|script)[\s>/]`)
	// A picture's or a PDF's metadata may hold tags, so a file that is not text counts only if it starts with one.
	markup = regexp.MustCompile(`^(\x{feff})?\s*<`)
)

func checkDocument(root *os.Root, place Place, endings []string) error {
	if !slices.Contains(endings, place.ending()) {
		return notAllowed("%s is not a kind of document that may be opened: %s", place.Path, strings.Join(endings, ", "))
	}
	file, info, err := place.open(root, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	start, err := io.ReadAll(io.LimitReader(file, 4096))
	isText := strings.HasPrefix(http.DetectContentType(start), "text/")
	isBinary := !isText && slices.ContainsFunc(binaries, func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) })
	// Someone who lists html or svg has chosen to open pages.
	listed := slices.Contains([]string{"html", "htm", "svg"}, place.ending())
	isPage := !listed && (isText || markup.Match(start)) && pages.Match(start)
	if info.Mode()&0o111 != 0 || isBinary || isPage || scripts.Match(start) {
		return notAllowed("%s is executable, or holds a program or a web page, so it is never opened", place.Path)
	}
	return err
}

func appWaitForWindow(*settings.Settings) Tool {
	return Tool{
		Method: "app/wait_for_window", Grant: settings.Screen, Waits: true,
		Description: "Wait until the user's screen has a window whose title contains some text, in any case.",
		Properties: `"title": {"type": "string", "minLength": 1},
			"timeout": {"type": "number", "minimum": 0, "maximum": 100, "description": "In seconds. The default is 10."}`,
		Required: []string{"title"},
		Run: func(ctx context.Context, env *Env, args tool.Args) (any, error) {
			wanted, limit := args.String("title"), time.Duration(args.Number("timeout", 10)*float64(time.Second))
			for began, reported := time.Now(), -time.Second; ; time.Sleep(100 * time.Millisecond) {
				titles, err := system.Windows(ctx)
				if err != nil {
					return nil, err
				}
				for _, title := range titles {
					if strings.Contains(strings.ToLower(title), strings.ToLower(wanted)) {
						return object{"title": title}, nil
					}
				}
				if waited := time.Since(began); waited >= limit {
					return nil, failed("no window with %q in its title appeared within %s", wanted, limit)
				} else if waited-reported >= time.Second {
					reported = waited
					env.Progress(fmt.Sprintf("no such window after %s", waited.Round(time.Second)))
				}
			}
		},
	}
}
