# Docker containers, which cannot be suspended: only the rest of the contract is qualified.
provider: docker
