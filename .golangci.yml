version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nilerr
    - unconvert
  settings:
    misspell:
      ignore-rules:
        - cancelled
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
