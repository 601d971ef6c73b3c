version: "2"
run:
  build-tags: [crashpoints, recordings, chaos, k8s, long]
linters:
  default: standard
  enable: [errorlint, misspell, unconvert]
  exclusions:
    generated: strict
    presets: [std-error-handling]
  settings:
    misspell:
      locale: ""
formatters:
  enable: [gofmt]
