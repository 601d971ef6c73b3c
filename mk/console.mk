.PHONY: console-tools console-libraries console-lint console-browsers console-bench list-bench console-screenshots jaeger

CONSOLE := services/gateway/internal/console

# The pinned libraries, the linter, the type checker and axe-core. Building Pi-Harness needs none of them.
test: console-tools
console-tools: $(CONSOLE)/node_modules/.package-lock.json
$(CONSOLE)/node_modules/.package-lock.json: $(CONSOLE)/package-lock.json
	scripts/need node
	npm ci --prefix $(CONSOLE) --silent --ignore-scripts --no-audit --no-fund

generate: console-libraries
console-libraries: console-tools
	scripts/copy-console-libraries

lint: console-lint
console-lint: console-tools
	cd $(CONSOLE) && node_modules/.bin/biome lint --error-on-warnings && node_modules/.bin/tsc

console-browsers: console-tools .tools/oidc/node_modules
	scripts/need git postgres chromium firefox-esr
	go test ./test/console -count=1 -timeout 30m -firefox
	go test ./test/console -count=1 -timeout 30m -balanced

console-bench:
	scripts/need git postgres chromium
	go test ./test/console -tags long -v -count=1 -timeout 1h -run '^TestSpeedOf(ALongTask|ALargeChange)'

list-bench:
	scripts/need git postgres chromium
	go test ./test/console -tags long -v -count=1 -timeout 1h -run '^TestSpeedOf(TheList|Full)'

console-screenshots: console-tools
	scripts/need git postgres chromium
	mkdir -p bin/screenshots
	go test ./test/console -count=1 -run 'TestEveryPageDraws|TestAttempts|TestAChangeIsReviewed' -screenshots $(CURDIR)/bin/screenshots
	cp bin/screenshots/readme.png docs/images/console.png

jaeger:
	scripts/need git postgres
	go test ./test/tracing -tags long -v -count=1 -timeout 30m -run TestARealJaeger
