.PHONY: demo deploy test test-oldest test-node lint generate bench

JEST = node --experimental-vm-modules --disable-warning=ExperimentalWarning node_modules/jest/bin/jest.js
DEPENDENCIES = node_modules/.package-lock.json

# Installs the dependencies when they are missing or out of date. The lab installs its own tools.
$(DEPENDENCIES): package-lock.json
	npm ci

demo: $(DEPENDENCIES)
	@npm run --silent demo

# Builds the image, pushes it to IMG, and installs the chart by its digest. See docs/install.md.
deploy:
	@hack/deploy.sh

# Every test that needs no root, with the quick ones first.
test: $(DEPENDENCIES)
	npm test

# The lab and chart tests again, on Kubernetes 1.25 and Helm 3.
test-oldest: export LAB_PROFILE = oldest
test-oldest: $(DEPENDENCIES)
	npm test -- test/lab test/chart

# The image and the chart on a real kubelet, in namespaces of their own. It needs root.
test-node: $(DEPENDENCIES)
	node lab/node/main.ts $(JEST) --config test/node/jest.config.js $(JEST_FLAGS)

lint: $(DEPENDENCIES)
	npm run lint
	npm run format:check
	npm run typecheck
	"$$(npm run --silent tool helm)" lint --strict charts/pullguard
	shellcheck="$$(npm run --silent tool shellcheck)" && "$$shellcheck" .ci/run hack/*.sh lab/node/*.sh && \
		"$$(npm run --silent tool actionlint)" -shellcheck "$$shellcheck"

# Writes the chart's files that are derived from src/core/values/schema.ts.
generate: $(DEPENDENCIES)
	node lab/chart-files.ts

bench: $(DEPENDENCIES)
	npm ci --prefix bench/pepr --ignore-scripts --silent
	@npm run --silent bench
