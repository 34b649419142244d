version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^os\.(Root\.)?RemoveAll$
          msg: it deletes through mounts; use providers/host/remove
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [errcheck]
        source: ^\s*defer remove\.Tree\(
formatters:
  enable:
    - gofmt
    - gci
  settings:
    gci:
      sections: [standard, default, prefix(github.com/wakeproof/wakeproof)]
