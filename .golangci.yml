version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - thelper
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        # Closing what was only read or held loses nothing.
        - golang.org/x/sys/unix.Close
        - (*os.Root).Close
        - (github.com/cordon-run/cordon.Prepared).Close
    forbidigo:
      forbid:
        - pattern: \.Skip(f|Now)?$
          msg: a test that cannot run must fail
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cordon-run/cordon]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
