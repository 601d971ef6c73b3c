.PHONY: images k8s-test deploy-test deploy-lint

images:
	deploy/build-images

k8s-test:
	scripts/install-k8s-tools
	test/k8s/run

test: deploy-test
deploy-test:
	go test -C deploy ./...

lint: deploy-lint
deploy-lint:
	scripts/need golangci-lint
	cd deploy && golangci-lint run ./...
