version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      # Buffered writers report a failed print at Flush; nothing can be done about one to stderr.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [float-compare, require-error]
formatters:
  enable: [gofmt, gci]
  settings:
    gci:
      sections: [standard, default, prefix(github.com/tsgate/tsgate)]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
