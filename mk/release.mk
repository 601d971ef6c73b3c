.PHONY: release

# Writes dist/release. VERSION and TARGETS, such as "linux/amd64 darwin/arm64", override the defaults.
release:
	scripts/release
