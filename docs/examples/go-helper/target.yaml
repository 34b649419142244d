# vmctl behind its adapter. From the top of the checkout, build both with
#   go build -o docs/examples/go-helper/bin/ ./docs/examples/go-helper/...
# The provider has wakeproof fetch msb, and hand the helper its path and the image as an archive.
provider: microsandbox
helper: bin/adapter
