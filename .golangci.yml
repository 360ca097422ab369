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
        - pattern: ^os\.(Getenv|LookupEnv|Environ|Setenv|Clearenv|UserHomeDir)$
          msg: ask package account, as the process may serve another caller
  exclusions:
    presets: [std-error-handling]
    rules:
      - text: ask package account
        path-except: ^(runner|skill|backend/(local|opensandbox)|internal/(policy|git|files|skills|linux/(boundary|broker)))/
      - text: ask package account
        path: _test\.go$

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cordon-run/cordon]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
