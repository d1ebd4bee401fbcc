.PHONY: generate demo test test-oldest lint bench

# Installs the dependencies when they are missing or out of date. The lab installs its own tools.
node_modules/.package-lock.json: package-lock.json
	npm ci

demo: node_modules/.package-lock.json
	@npm run --silent demo

test: node_modules/.package-lock.json
	npm test

# The lab and chart tests again, on Kubernetes 1.25 and Helm 3, with the replicas on the image's Node.
test-oldest: export LAB_PROFILE = oldest
test-oldest: node_modules/.package-lock.json
	node="$$(npm run --silent tool node)" && LAB_NODE="$$node" npm test -- test/lab test/chart

lint: node_modules/.package-lock.json
	npm run lint
	npm run format:check
	npm run typecheck
	"$$(npm run --silent tool helm)" lint --strict charts/pullguard

bench: node_modules/.package-lock.json
	npm ci --prefix bench/pepr --ignore-scripts --silent
	@npm run --silent bench

# Writes the chart's files that are derived from src/core/values-schema.ts.
generate: node_modules/.package-lock.json
	node --import tsx lab/chart-files.ts
