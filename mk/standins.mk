# What GitHub publishes of its API, which test/forge/standin checks requests and replies against.
test forges: .tools/octokit

# Only one file of each package is unpacked, since the first takes 400 MB whole.
.tools/octokit:
	scripts/need node
	rm -rf $@.new && mkdir -p $@.new
	cd $@.new && tar -xzf $$(npm pack --silent @octokit/openapi@24.0.0) package/generated/api.github.com.json
	cd $@.new && tar -xzf $$(npm pack --silent @octokit/graphql-schema@16.0.0) package/schema.graphql
	cd $@.new && tar -xzf $$(npm pack --silent @octokit/webhooks-examples@7.6.1) package/api.github.com/index.json
	mv $@.new/package $@ && rm -r $@.new
