.PHONY: test-runners

# The test runners whose reports are read.
test: test-runners
test-runners: .tools/runners/node_modules
	scripts/need rspec cmake cc make

.tools/runners/node_modules:
	scripts/need node
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/runners jest@29.7.0 vitest@3.2.4 mocha@11.7.5

.PHONY: verdict

# Every way round the checks and every kind of honest work, with the ecosystems that are slow to build.
verdict: test-runners
	scripts/need cargo mvn
	go test ./services/executor/internal/verify -count=1 -timeout 30m -every-ecosystem
