MODULE   := github.com/tsgate/tsgate
PUBLIC   := validate batch ratelimit writer otelexporter emulator
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
TOOLS    := $(CURDIR)/.tools
LINT     := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
APIDIFF  := golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
# These packages are used from several goroutines at once.
CONCURRENT := ./writer/... ./emulator/... ./otelexporter ./ratelimit ./validate ./internal/check ./internal/otlp ./internal/pipeline/... \
	./internal/relay/... ./internal/server/... ./internal/cli/serve ./internal/cli/send
FUZZTIME ?= 5m

# A tool's folder is named for its version, so a new pin fetches it again.
tool = $(TOOLS)/$(lastword $(subst @, ,$(1)))/$(notdir $(firstword $(subst @, ,$(1))))

.PHONY: build demo test race slow vet lint api api-baseline soak mutants fuzz collector interop conformance bench dist clean

build:
	go build -o bin/tsgate ./cmd/tsgate

# An outage and four workers, without tsgate and with it. It needs no account.
demo: build
	@go run ./internal/tools/demo bin/tsgate

test:
	go test -short -timeout 30m ./...

# The race detector needs a C compiler.
race:
	go test -race -short -timeout 30m $(CONCURRENT)

slow:
	go test -timeout 30m -run '^TestSlow' ./...

vet:
	go vet ./...
	cd interop && go vet ./...
	go mod tidy -diff

lint: $(call tool,$(LINT))
	$< run ./...
	cd interop && $< run ./...

# apidiff exits 0 whatever it finds, so any output is the failure.
api: $(call tool,$(APIDIFF))
	@for package in $(PUBLIC); do \
		breaks=$$($< -incompatible testdata/compat/api/$$package.export $(MODULE)/$$package) || exit 1; \
		if [ -n "$$breaks" ]; then echo "$$package breaks the released API:"; echo "$$breaks"; exit 1; fi; \
	done

# Run this after adding to the API, so that the additions are held too.
api-baseline: $(call tool,$(APIDIFF))
	for package in $(PUBLIC); do GOFLAGS=-trimpath $< -w testdata/compat/api/$$package.export $(MODULE)/$$package || exit 1; done

soak:
	go test ./writer -run '^TestSimulation$$' -count 1 -timeout 60m -seeds 10000
	go test ./internal/relay -run '^TestConservation' -count 1 -timeout 90m -seeds 2000
	go test ./internal/relay -run '^TestPrometheusSimulation$$' -count 1 -timeout 60m -prometheus-seeds 1000

mutants:
	sh scripts/mutants.sh

fuzz:
	sh scripts/fuzz.sh $(FUZZTIME)

# A real OpenTelemetry Collector. The first build takes some minutes.
collector:
	cd interop/otelcol && go build -o $(TOOLS)/otelcol .

# Real clients against the emulator and the relay, then what each loses with and without tsgate.
# The tests in stock/ spend their time waiting, and Go's cache cannot see the programs that they run.
interop: collector interop/testdata/node/node_modules
	cd interop && go test -count 1 -parallel 32 -timeout 30m ./... && go run ./cmd/interop

# Without npm, the tests of Node's clients skip.
interop/testdata/node/node_modules: interop/testdata/node/package.json
	if command -v npm >/dev/null; then cd $(@D) && npm install --ignore-scripts --no-package-lock --no-audit --no-fund && touch node_modules; fi

# This writes to a real project, and asks first. No other target runs it.
conformance:
	cd interop && go run ./cmd/conformance -project '$(PROJECT)' $(ARGS)

# make bench ONLY=relay-otlp runs the measures that match.
bench: collector
	cd interop && go run ./cmd/bench -only '$(ONLY)'

dist:
	go run ./internal/tools/dist -version '$(VERSION)' -out dist

clean:
	rm -rf bin dist .tools

$(call tool,$(LINT)):
	GOBIN=$(@D) go install $(LINT)

$(call tool,$(APIDIFF)):
	GOBIN=$(@D) go install $(APIDIFF)
