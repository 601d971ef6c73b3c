export GOWORK := off
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# A cache shared between checkouts reports findings under another checkout's paths.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache

SERVICES := gateway orchestrator executor checkpoint
MAINS := ./cmd/pi-harness $(foreach s,$(SERVICES),./services/$(s)/cmd/pi-harness-$(s))

.PHONY: build demo test lint generate check-generated

build:
	CGO_ENABLED=0 go build -o bin/ $(MAINS)

demo:
	scripts/need git postgres
	CGO_ENABLED=0 go build -o bin/ ./cmd/pi-harness
	bin/pi-harness demo

test:
	scripts/need git git-lfs postgres curl grpcurl python node chromium cc cmake make
	go test -race ./...

lint: check-generated
	scripts/need golangci-lint
	cd proto && buf lint && buf format --diff --exit-code
	golangci-lint run ./...
	GOOS=darwin go vet ./...

generate:
	scripts/need buf python
	cd proto && buf generate
	python3 clients/python/generate.py

check-generated:
	@before=$$(scripts/tree-hash) && $(MAKE) --no-print-directory generate && \
	  { [ "$$before" = "$$(scripts/tree-hash)" ] || { echo "Generated code was stale: commit what 'make generate' wrote." >&2; exit 1; }; }

# Long suites and other languages add their targets, and hook into `test` and `lint`, here.
-include mk/*.mk
