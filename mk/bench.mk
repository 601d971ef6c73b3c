.PHONY: bench bench-also bench-soak bench-peers bench-agents bench-test bench-lint

# bench/ is a module of its own, which reaches the product through go.work.
WORKSPACE := GOWORK=$(CURDIR)/go.work
BENCH := $(WORKSPACE) go build -o bin/ ./bench && bin/bench

bench: bench-peers bench-agents
	scripts/need python node cargo cmake g++ make mvn
	$(BENCH) $(BENCH_FLAGS)

bench-agents:
	scripts/need-clients pi
	scripts/need-agents claude codex

bench-also: bench-peers bench-agents clients-tools
	$(BENCH) -parts also $(BENCH_FLAGS)

bench-soak: bench-peers
	$(BENCH) -parts soak $(BENCH_FLAGS)

bench-peers: .tools/restate/node_modules
	scripts/need git postgres

.tools/restate/node_modules:
	scripts/need node
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/restate @restatedev/restate-server@1.7.12

test: bench-test
bench-test:
	$(WORKSPACE) go test ./bench ./bench/internal/workload ./bench/internal/bill

lint: bench-lint
bench-lint:
	scripts/need golangci-lint
	cd bench && $(WORKSPACE) golangci-lint run ./...
