module github.com/wakeproof/wakeproof/cmd/wakeproof-helper-msb-sdk

go 1.26.8

require (
	github.com/superradcompany/microsandbox/sdk/go v0.8.3
	github.com/wakeproof/wakeproof v0.0.0
)

require (
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/google/renameio/v2 v2.0.2 // indirect
	github.com/prometheus/procfs v0.23.0 // indirect
	github.com/superradcompany/microsandbox/sdk/go/core v0.8.3 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/wakeproof/wakeproof => ../..
