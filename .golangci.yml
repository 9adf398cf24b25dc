version: "2"

run:
  tests: true
  build-tags: [integration]
  timeout: 20m
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - depguard
    - errorlint
    - forbidigo
    - forcetypeassert
    - gocognit
    - gocritic
    - gosec
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        leaves:
          files: ["**/policy/*.go", "**/resolver/*.go", "**/ratelimit/*.go", "**/signer/*.go", "!$test"]
          deny:
            - pkg: github.com/postern/postern
              desc: policy, resolver, ratelimit and signer import no other package of the project
        proxy:
          files: ["**/proxy/**", "!$test"]
          deny:
            - pkg: github.com/postern/postern/internal
              desc: proxy imports only the four library packages and its own
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: use simtime.Test, which does not crash the race detector
    gocognit:
      min-complexity: 25
    gosec:
      excludes:
        - G204 # Tests run programs by name.
        - G304 # Operators name the files to read.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gosec, gocognit]
      - path: internal/testenv/simtime/
        linters: [forbidigo]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/postern/postern]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
