// Command wakeproof-helper answers one request of the helper protocol with a bundled backend.
package main

import (
	"github.com/wakeproof/wakeproof/providers/backends"
	"github.com/wakeproof/wakeproof/providers/helper"
)

func main() { helper.Main(backends.Open, nil) }
