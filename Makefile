PREFIX ?= /usr/local
DIST ?= dist
# The microsandbox Go SDK that wakeproof-helper-msb-sdk is built on; empty means its go.mod's.
SDK_VERSION ?=
# What `make qualify` passes on, such as ARGS='--target my.yaml --profile release'.
ARGS ?= --target qemu
# The rows that `make compat` runs, such as ONLY=sid/. Without it, all run.
ONLY ?=

TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/wakeproof/tools
SDK := cmd/wakeproof-helper-msb-sdk
EXAMPLE := docs/examples/go-test
SDK_MODULE := github.com/superradcompany/microsandbox/sdk/go
# Directories are listed so that a removed file counts, and git's state because it is the version.
SOURCES := Makefile go.mod go.sum $(wildcard .git/logs/HEAD .git/refs/tags) \
	$(shell find $(wildcard cmd fixtures providers reports scenarios) -name testdata -prune -o ! -name '*_test.go' ! -name '* *' -print)

# The version is stamped from git, wherever git will read this directory.
BUILD = -trimpath -buildvcs=$(shell git status >/dev/null 2>&1 && echo auto || echo false)

export CGO_ENABLED := 0

.PHONY: build sdk qualify test test-all compat lint install dist clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

build: bin/wakeproof bin/wakeproof-helper bin/wakeproof-guest

bin/wakeproof bin/wakeproof-helper: $(SOURCES)
	go build $(BUILD) -o $@ ./cmd/$(@F)

# Without a version in it, the guest image stays the same from one commit to the next.
bin/wakeproof-guest: $(SOURCES)
	go build -trimpath -buildvcs=false -ldflags='-s -w' -o $@ ./cmd/$(@F)

sdk: export CGO_ENABLED := 1
sdk:
ifeq ($(SDK_VERSION),)
	go build -C $(SDK) $(BUILD) -o ../../bin/ .
else
	mkdir -p bin && cp $(SDK)/go.mod bin/sdk.mod && cp $(SDK)/go.sum bin/sdk.sum
	go get -C $(SDK) -modfile=../../bin/sdk.mod $(SDK_MODULE)@$(SDK_VERSION)
	go build -C $(SDK) -modfile=../../bin/sdk.mod $(BUILD) -o ../../bin/ .
endif

qualify:
	@ci/setup.sh qualify
	@$(MAKE) --no-print-directory build
	bin/wakeproof qualify $(ARGS)

test: SHORT := -short
test test-all:
	@ci/setup.sh test
	@$(MAKE) --no-print-directory build sdk lint
	go test $(SHORT) -count=1 -timeout 3h ./...
	CGO_ENABLED=1 go test -race -count=1 ./providers/lifecycle ./scenarios/runner
	CGO_ENABLED=1 go test -race -count=1 ./scenarios/race -run 'Exploration|Kept' -schedules 100
	CGO_ENABLED=1 go test -C $(SDK) -count=1 -timeout 10m ./...
	go test -C $(EXAMPLE) $(SHORT) -timeout 30m ./...
	go run ./ci/compat -only '^trixie/(qemu|upgrade-mapped)$$'

compat:
	@ci/setup.sh compat
	@$(MAKE) --no-print-directory build
	go run ./ci/compat -table -only '$(value ONLY)'

# golangci-lint compiles every package and test, and its set includes go vet.
lint:
	@ci/setup.sh lint
	"$(TOOLS)/golangci-lint" run --allow-serial-runners ./...
	cd $(SDK) && CGO_ENABLED=1 "$(TOOLS)/golangci-lint" run --allow-serial-runners ./...
	cd $(EXAMPLE) && "$(TOOLS)/golangci-lint" run --allow-serial-runners ./...
	"$(TOOLS)/actionlint" -config-file ci/github/actionlint.yaml ci/github/*.yml

install: build
	ci/install.sh "$(DESTDIR)$(PREFIX)"

dist: build sdk
	ci/dist.sh "$(DIST)"

clean:
	rm -rf bin dist
