rules:
  # It asks for `$/` in place of `./` before a reusable workflow, which actionlint 1.7.12 refuses.
  self-repository:
    disable: true
