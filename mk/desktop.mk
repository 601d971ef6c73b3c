.PHONY: desktop desktop-needs desktop-python desktop-lint desktop-bench

# The daemon alone, for each system, as bin/SYSTEM-ARCH/pi-harness-desktop.
desktop:
	for target in linux/amd64 darwin/arm64 windows/amd64; do \
	  GOOS=$${target%/*} GOARCH=$${target#*/} CGO_ENABLED=0 go build -o bin/$${target%/*}-$${target#*/}/ ./cmd/pi-harness-desktop || exit; \
	done

# test/desktop runs with the rest of the Go tests, on Linux.
test: desktop-needs
desktop-needs:
	[ "$$(uname)" != Linux ] || scripts/need Xvfb openbox dbus-daemon dunst feh xclip scrot wmctrl notify-send xdg-open chromium

test: desktop-python
desktop-python: clients-tools
	cd clients/python && $(PYTHON_TOOLS)/python -m pytest -q tests/test_desktop.py

lint: desktop-lint
desktop-lint:
	for system in darwin windows; do \
	  GOOS=$$system CGO_ENABLED=0 go build -o /dev/null ./cmd/pi-harness-desktop && \
	  GOOS=$$system CGO_ENABLED=0 go vet ./cmd/pi-harness-desktop ./internal/desktop/... || exit; \
	done

desktop-bench:
	go test ./internal/desktop -run '^$$' -bench SmallCall -benchtime 50000x -count 3
