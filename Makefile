# `make help` lists the targets.

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: help build tools testdeps test bench clean FORCE

GO_BUILD := go build -ldflags "-s -w"
PULUMI_VERSION := $(shell awk '$$1 == "github.com/pulumi/pulumi/sdk/v3" { print $$2 }' tools/pulumi/go.mod)
HOSTS := $(addprefix bin/pulumi-language-,yaml nodejs python python-exec)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' Makefile

build: bin/pulumi-resource-virt bin/virt-sim ## Build the plugin and the simulator into bin/

# Go knows best whether these are up to date.
bin/pulumi-resource-virt bin/virt-sim: FORCE
	$(GO_BUILD) -o $@ ./provider/cmd/$(@F)

tools: bin/pulumi $(HOSTS) ## Build the pinned Pulumi CLI and its language hosts into bin/

# Each group of tools needs another version of Pulumi, and so has a module of its own.
bin/pulumi: tools/pulumi/go.sum
	@echo "Building Pulumi $(PULUMI_VERSION). The first time, this takes about 6 minutes on two cores."
	@go -C tools/pulumi build -o ../../$@ \
		-ldflags "-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=$(PULUMI_VERSION)" \
		github.com/pulumi/pulumi/pkg/v3/cmd/pulumi

bin/pulumi-language-yaml: tools/yaml/go.sum
	@echo "Building Pulumi's YAML host. The first time, this takes about 2 minutes on two cores."
	@cd tools/yaml && $(GO_BUILD) -o ../../$@ github.com/pulumi/pulumi-yaml/cmd/$(@F)

bin/pulumi-language-nodejs bin/pulumi-language-python: bin/pulumi-language-%: tools/hosts/go.sum
	cd tools/hosts && $(GO_BUILD) -o ../../$@ github.com/pulumi/pulumi/sdk/$*/cmd/$(@F)/v3

bin/pulumi-language-python-exec: tools/pulumi/go.sum | bin/pulumi
	install -m 755 "$$(go -C tools/pulumi list -m -f '{{.Dir}}' github.com/pulumi/pulumi/sdk/v3)/python/cmd/$(@F)" $@

bin/golangci-lint: tools/lint/go.sum
	cd tools/lint && $(GO_BUILD) -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/$(@F)

testdeps:
	tools/testdeps.sh

# Tests run programs whose changes Go's cache of results cannot see, hence -count=1.
test: build tools testdeps ## Run every test, installing what they need
	go test -count=1 -timeout 60m $(TESTFLAGS) ./...

bench: build bin/pulumi bin/pulumi-language-yaml ## Run the benchmarks
	go test -run '^$$' -bench . -timeout 60m ./...

clean: ## Remove all that was built or fetched
	rm -rf bin dist .cache
