# `make help` lists the targets.

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: help build demo install tools testdeps test test-fast test-long test-race test-live test-guest lint generate bench packages dist clean FORCE

VERSION := $(shell awk -F '"' '/^const Version/ { print $$2 }' internal/version/version.go)
PULUMI_VERSION := $(shell awk '$$1 == "github.com/pulumi/pulumi/sdk/v3" { print $$2 }' tools/pulumi/go.mod)
GO_BUILD := go build -ldflags "-s -w"

# These flags halve the time to compile code whose speed does not matter. The standard library is built as always.
UNOPTIMIZED := -N -l -dwarf=false
QUICK_COMPILE := -gcflags='all=$(UNOPTIMIZED)' -gcflags=std=

# Settings of `make dist`.
DIST := dist
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
RELEASE_BUILD := env CGO_ENABLED=0 $(GO_BUILD) -trimpath

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

build: bin/pulumi-resource-virt bin/virt-sim ## Build the plugin and the simulator into bin/

# Go knows best whether these are up to date.
bin/pulumi-resource-virt bin/virt-sim bin/virt-demo bin/virt-generate bin/virt-bench: FORCE
	@$(GO_BUILD) -o $@ ./provider/cmd/$(@F)

demo: ## Create, change and destroy VMs on the simulators, with the real Pulumi
	@echo "Building the provider. The first time, this takes a few minutes."
	@$(MAKE) --no-print-directory bin/pulumi-resource-virt bin/virt-demo
	@bin/virt-demo

install: build ## Put the plugin where Pulumi finds it
	@dir=$${PULUMI_HOME:-$$HOME/.pulumi}/plugins/resource-virt-v$(VERSION) && \
		rm -rf "$$dir" "$$dir.partial" && mkdir -p "$$dir" && cp bin/pulumi-resource-virt "$$dir" && \
		echo "Installed $$dir/pulumi-resource-virt"

# Listing with -mod=mod adds what the two other Go modules have come to need.
generate: bin/virt-generate ## Write schema.json, the reference and the SDKs
	bin/virt-generate
	go -C sdk list -mod=mod -deps ./... >/dev/null
	go -C examples/go list -mod=mod -deps ./... github.com/pulumivirt/pulumi-virt/sdk/... >/dev/null

# Each commit runs another sample of the fault sweep. Set this to repeat a run.
VIRT_SWEEP_SAMPLE ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%Y%m%d)

# `make lint` runs go vet. Collecting less garbage saves time in the compiler, the tests and the CLI that they start.
GO_TEST = VIRT_SWEEP_SAMPLE=$(VIRT_SWEEP_SAMPLE) GOGC=400 go test -vet=off

# Tests run programs whose changes Go's cache of results cannot see, hence -count=1. The slowest package starts first.
test: build tools testdeps .cache/node/stamp .cache/python/stamp ## Run every test and a sample of the fault sweep, installing what they need
	$(GO_TEST) -count=1 -timeout 60m ./tests ./...

test-fast: ## Run the quick tests, which need only Go
	$(GO_TEST) -short ./provider/internal/resource/... $$(go list ./internal/... ./provider/... | grep -v /livetest)

# The figures of the sweep and the random runs are shown only with -v, and as they come only for a single package.
test-long: ## Run the whole fault sweep and the long random runs
	status=0; for package in sweep hunt; do \
		VIRT_TEST_LONG=1 go test -vet=off -count=1 -timeout 6h -v ./provider/internal/$$package || status=1; \
	done; exit $$status

# The race detector makes tests several times slower, so it gets those in which much happens at once.
# It needs its own build of every dependency.
RACE := -race -count=1 $(QUICK_COMPILE) -gcflags=./...=
test-race: ## Run the concurrent code and a sample of the fault sweep under the race detector
	$(GO_TEST) $(RACE) -short -timeout 30m ./provider ./provider/internal/lifecycle ./provider/internal/sweep
	$(GO_TEST) $(RACE) -run 'FiftyVMs|EveryRace' ./provider/cmd/virt-bench

# The variables of docs/testing.md choose the platforms. Without any, this would only repeat part of `make test`.
LIVE := $(if $(VIRT_LIVE_PROXMOX_ENDPOINT),Proxmox) $(if $(VIRT_LIVE_OPENNEBULA_ENDPOINT),OpenNebula)

test-live: ## Run the lifecycle tests on the real servers that VIRT_LIVE_* name
	@test -n "$(strip $(LIVE))" || { echo "Set VIRT_LIVE_PROXMOX_* or VIRT_LIVE_OPENNEBULA_*. See docs/testing.md" >&2; exit 2; }
	go test -count=1 -v -timeout 2h -parallel 4 -run "^Test($$(echo $(LIVE) | tr ' ' '|'))" ./provider/internal/livetest

test-guest: ## Boot a Debian guest under QEMU with our seeds, and check it from inside
	@command -v qemu-system-x86_64 >/dev/null && command -v qemu-img >/dev/null || \
		{ echo "QEMU is missing. Install Debian's packages qemu-system-x86 and qemu-utils." >&2; exit 2; }
	tools/guest-image.sh .cache/guest
	VIRT_TEST_GUEST="$(CURDIR)/.cache/guest" go test -vet=off -count=1 -v -timeout 1h ./provider/internal/guesttest

lint: bin/golangci-lint bin/actionlint bin/virt-generate tools/lint/node_modules/stamp .cache/node/stamp .cache/python/stamp ## Run the linters, and check the generated files
	bin/virt-generate -check
	go vet ./...
	go -C sdk vet ./...
	go -C examples/go vet ./...
	bin/golangci-lint run --allow-serial-runners
	cd examples/go && ../../bin/golangci-lint run --allow-serial-runners
	bin/actionlint .github/workflows/*.yml examples/ci/*.yml
	.cache/venv/bin/ruff check
	.cache/venv/bin/ruff format --check
	for example in examples/python/*/; do \
		.cache/venv/bin/mypy --strict --cache-dir .cache/mypy --python-executable .cache/python/bin/python "$$example" || exit; \
	done
	tools/lint/node_modules/.bin/tsc --project tools/lint
	tools/lint/node_modules/.bin/eslint --config tools/lint/eslint.config.mjs examples/typescript

bench: bin/pulumi-resource-virt bin/virt-bench bin/pulumi bin/pulumi-language-yaml ## Run the benchmarks; BENCH takes the flags of bin/virt-bench
	bin/virt-bench $(BENCH)
	$(if $(findstring -rows,$(BENCH)),,go test -p 1 -run '^$$' -bench . -benchtime 3x ./provider/internal/resource/...)

clean: ## Remove all that was built or fetched
	rm -rf bin dist .cache sdk/nodejs/bin sdk/nodejs/node_modules tools/lint/node_modules

# Packages

TARBALL := pulumi-virt-$(VERSION).tgz
WHEEL := pulumi_virt-$(VERSION)-py3-none-any.whl
ARCHIVES := $(foreach program,pulumi-resource-virt virt-sim,$(PLATFORMS:%=$(program)-v$(VERSION)-%.tar.gz))

dist: $(addprefix $(DIST)/,$(ARCHIVES) $(TARBALL) $(WHEEL)) ## Build the archives of every platform, the SDK packages and checksums into dist/
	cd $(DIST) && $$(command -v sha256sum || echo shasum -a 256) $(^F) >pulumi-virt_$(VERSION)_checksums.txt

packages: $(DIST)/$(TARBALL) $(DIST)/$(WHEEL) ## Build only the npm tarball and the wheel into dist/

$(DIST)/%.tar.gz: FORCE
	tools/archive.sh $@ $(RELEASE_BUILD)

$(DIST)/$(TARBALL) $(DIST)/$(WHEEL): $(DIST)/%: .cache/packages/%
	mkdir -p $(@D) && cp $< $@

.cache/packages/$(TARBALL): schema.json sdk/nodejs/package.json
	mkdir -p $(@D) && rm -rf sdk/nodejs/bin
	cd sdk/nodejs && npm pack --loglevel=error --pack-destination ../../$(@D)

# setuptools would also pack what an earlier build left behind.
.cache/packages/$(WHEEL): schema.json sdk/python/pyproject.toml | testdeps
	rm -rf sdk/python/build
	.cache/venv/bin/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir $(@D) ./sdk/python

# Tools

tools: bin/pulumi $(addprefix bin/pulumi-language-,yaml nodejs python python-exec) ## Build the pinned Pulumi CLI and its language hosts into bin/

# Much of the CLI is clients of clouds that nothing here uses.
CLOUD_CLIENTS := github.com/aws github.com/Azure github.com/AzureAD cloud.google.com google.golang.org/api \
	github.com/envoyproxy github.com/hashicorp/vault github.com/pb33f

# Each group of tools needs another version of Pulumi, and so has a module of its own.
# The CLI's has the versions that the provider has, so that what both use is compiled once.
bin/pulumi: tools/pulumi/go.sum
	@echo "Building Pulumi $(PULUMI_VERSION). The first time, this takes a few minutes."
	@go -C tools/pulumi build -o ../../$@ $(CLOUD_CLIENTS:%=-gcflags='%/...=$(UNOPTIMIZED)') \
		-ldflags "-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=$(PULUMI_VERSION)" \
		github.com/pulumi/pulumi/pkg/v3/cmd/pulumi

bin/pulumi-language-yaml: tools/yaml/go.sum
	@echo "Building Pulumi's YAML host. The first time, this takes a minute or two."
	@cd tools/yaml && $(GO_BUILD) $(QUICK_COMPILE) -o ../../$@ github.com/pulumi/pulumi-yaml/cmd/$(@F)

bin/pulumi-language-nodejs bin/pulumi-language-python: bin/pulumi-language-%: tools/hosts/go.sum
	cd tools/hosts && $(GO_BUILD) $(QUICK_COMPILE) -o ../../$@ github.com/pulumi/pulumi/sdk/$*/cmd/$(@F)/v3

bin/pulumi-language-python-exec: tools/pulumi/go.sum
	go -C tools/pulumi mod download github.com/pulumi/pulumi/sdk/v3
	mkdir -p bin && install -m 755 "$$(go -C tools/pulumi list -m -f '{{.Dir}}' github.com/pulumi/pulumi/sdk/v3)/python/cmd/$(@F)" $@

bin/golangci-lint: tools/lint/go.sum
	cd tools/lint && $(GO_BUILD) -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/$(@F)

bin/actionlint: tools/actionlint/go.sum
	cd tools/actionlint && $(GO_BUILD) $(QUICK_COMPILE) -o ../../$@ github.com/rhysd/actionlint/cmd/$(@F)

testdeps:
	@tools/testdeps.sh

NPM_INSTALL := npm install --loglevel=error --no-package-lock --no-audit --no-fund

tools/lint/node_modules/stamp: tools/lint/package.json
	cd tools/lint && $(NPM_INSTALL)
	touch $@

# The examples of one language share one installation of the packed SDK.
.cache/node/stamp: .cache/packages/$(TARBALL)
	rm -rf $(@D)/node_modules/pulumi-virt && mkdir -p $(@D) && echo '{}' >$(@D)/package.json
	cd $(@D) && $(NPM_INSTALL) ../../$< @pulumi/pulumi@3.279.0 typescript@5.9.3 @types/node@20
	touch $@

.cache/python/stamp: .cache/packages/$(WHEEL)
	python3 -m venv --clear --without-pip $(@D)
	.cache/venv/bin/python -m pip --python $(@D)/bin/python install --quiet --disable-pip-version-check $< pulumi==3.272.0 pip
	touch $@
