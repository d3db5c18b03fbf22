rules:
  idiomatic:
    # A file's folder is its name for replacing it, and a profile keeps all its packages in one folder.
    directory-package-mismatch:
      level: ignore
  imports:
    unresolved-reference:
      level: error
      # These come from the configuration. Postern checks each reference when it loads.
      except-paths:
        - data.settings
        - data.settings.**
        - data.server
        - data.server.**
        - data.postern.profile
  performance:
    non-loop-expression:
      level: error
      ignore:
        files: ["*_test.rego"] # they list their cases in the order of reading
    with-outside-test-context:
      level: error
      ignore:
        files: ["*_test.rego"] # their helpers are not named test_
  style:
    external-reference:
      level: error
      ignore:
        files: ["*_test.rego"]
