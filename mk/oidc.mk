# The OpenID Connect provider that test/console signs in through.
test: .tools/oidc/node_modules

.tools/oidc/node_modules:
	scripts/need node
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/oidc oidc-provider@9.16.1
