rules:
  idiomatic:
    # Postern finds a rule by its package, wherever the file is.
    directory-package-mismatch:
      level: ignore
    # Postern's stages are the entrypoints.
    no-defined-entrypoint:
      level: ignore
  imports:
    # The shipped rules and the settings are not in this folder. Postern checks each reference when it loads.
    unresolved-import:
      level: error
      except-imports: [data.postern.*, data.settings.*]
    unresolved-reference:
      level: ignore
  performance:
    with-outside-test-context:
      level: error
      ignore:
        files: ["*_test.rego"] # their helpers are not named test_
