.PHONY: console-bench console-screenshots jaeger

console-bench:
	scripts/need git postgres chromium
	go test ./test/console -tags long -v -count=1 -timeout 1h -run '^TestSpeed'

console-screenshots:
	scripts/need git postgres chromium
	mkdir -p bin/screenshots
	go test ./test/console -count=1 -run TestEveryPageDraws -screenshots $(CURDIR)/bin/screenshots
	cp bin/screenshots/readme-dark.png docs/images/console.png

jaeger:
	scripts/need git postgres
	go test ./test/tracing -tags long -v -count=1 -timeout 30m -run TestARealJaeger
